import type {
  OAuthClientProvider,
  OAuthDiscoveryState,
  StoredOAuthClientInformation,
  StoredOAuthTokens,
} from '@modelcontextprotocol/client';
import type { Vault } from '../../llm/providers/provider';
import type { Redactor, Secret } from '../../workspace/secrets/redactor';

export interface Login {
  redirectUrl: string;
  client?: StoredOAuthClientInformation;
  tokens?: StoredOAuthTokens;
  discovery?: OAuthDiscoveryState;
}

export class LoginNeeded extends Error {}

/** A login belongs to one exact address, so no other entry can have its tokens sent elsewhere. */
export function loginName(url: string): string {
  return `mcp.${url}`;
}

/** The library's view of a login. Without `browser`, it can renew tokens but not get new ones. */
export function oauthProvider(
  login: Login,
  keep: () => Promise<void>,
  browser?: { state: string; open(url: URL): Promise<void> },
): OAuthClientProvider {
  let verifier = '';
  return {
    redirectUrl: login.redirectUrl,
    clientMetadata: {
      client_name: 'Belay',
      redirect_uris: [login.redirectUrl],
      grant_types: ['authorization_code', 'refresh_token'],
      response_types: ['code'],
      token_endpoint_auth_method: 'none',
    },
    sdkLogger: {},
    state: () => browser?.state ?? '',
    clientInformation: () => login.client,
    saveClientInformation: (client) => void (login.client = client),
    discoveryState: () => login.discovery,
    saveDiscoveryState: (discovery) => void (login.discovery = discovery),
    tokens: () => login.tokens,
    saveTokens(tokens) {
      login.tokens = tokens;
      return keep();
    },
    codeVerifier: () => verifier,
    saveCodeVerifier: (value) => void (verifier = value),
    redirectToAuthorization: (url) => browser?.open(url) ?? Promise.reject(new LoginNeeded()),
  };
}

/** Undefined if the user has not logged in. */
export async function storedProvider(
  url: string,
  vault: Vault,
  redactor: Redactor,
): Promise<OAuthClientProvider | undefined> {
  const login = await load(url, vault);
  if (!login?.tokens) return undefined;
  const hide = (): void => {
    const values = [login.tokens?.access_token, login.tokens?.refresh_token, login.client?.client_secret];
    redactor.add(values.flatMap((value): Secret[] => (value ? [['MCP_TOKEN', value]] : [])));
  };
  const keep = async (): Promise<void> => {
    hide();
    await vault.store(loginName(url), JSON.stringify(login));
  };
  return {
    ...oauthProvider(login, keep),
    // Another window may have renewed them, or logged out.
    async tokens() {
      Object.assign(login, (await load(url, vault)) ?? { tokens: undefined });
      hide();
      return login.tokens;
    },
  };
}

async function load(url: string, vault: Vault): Promise<Login | undefined> {
  const text = await vault.get(loginName(url));
  try {
    return text === undefined ? undefined : (JSON.parse(text) as Login);
  } catch {
    return undefined;
  }
}
