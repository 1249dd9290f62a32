import * as z from 'zod';
import type { EventOf, SessionEvent } from './events';

export const MAX_ANSWER_CHARACTERS = 10_000;

/** A question from the agent. The user may pick one of `options`, or type any other answer. */
export const agentQuestionSchema = z.object({ question: z.string(), options: z.array(z.string()) });

/** The agent asks one thing at a time, so only its last question can be open. */
export function openAgentQuestion(branch: readonly SessionEvent[]): EventOf<'question_asked'> | undefined {
  const last = branch.findLast(({ type }) => type === 'question_asked' || type === 'question_closed');
  return last?.type === 'question_asked' ? last : undefined;
}

/** An answer to a request for consent. `once` lasts until the next turn starts. */
export const choiceSchema = z.enum(['once', 'project', 'always', 'deny']);

export const consentQuestionSchema = z.object({
  /** `project` asks about a repository's own settings; `host` about a connection; `packages` about the agent's request. */
  kind: z.string(),
  question: z.string(),
  /** Lines that help to decide, and allow nothing. */
  details: z.array(z.string()).optional(),
  /** Exactly what a yes allows: `grant` is what is stored, and `text` says it in words. */
  items: z.array(z.object({ grant: z.string(), text: z.string() })),
  choices: z.array(choiceSchema),
});

export type Choice = z.infer<typeof choiceSchema>;
export type ConsentQuestion = z.infer<typeof consentQuestionSchema>;
export type ConsentItem = ConsentQuestion['items'][number];

export const CHOICE_LABELS: Record<Choice, string> = {
  once: 'Allow Once',
  project: 'Allow for This Project',
  always: 'Always Allow',
  deny: 'Deny',
};

/**
 * What the project has asked for on this branch and was denied, less the grants in `allowed`. Other denials end with
 * their turn, so there is nothing to reconsider.
 */
export function deniedItems(branch: readonly SessionEvent[], allowed: { grant: string }[] = []): ConsentItem[] {
  const refused = new Set(
    branch.flatMap((event) =>
      event.type === 'consent_answered' && event.choice === 'deny' && event.by !== 'withdrawn' ? event.request : [],
    ),
  );
  const items = branch.flatMap((event) =>
    event.type === 'consent_requested' && event.kind === 'project' && refused.has(event.id) ? event.items : [],
  );
  const byGrant = new Map(items.map((item) => [item.grant, item]));
  for (const { grant } of allowed) byGrant.delete(grant);
  return [...byGrant.values()];
}

const GRANT_WORDS: [grant: RegExp, words: string][] = [
  [/^(allowHosts|host) /, 'Connect to '],
  [/^forward /, "Connect to your machine's port "],
  [/^env /, 'Read your environment variable '],
  [/^(envFile|include) /, 'Read your file '],
  [/^packages /, 'Install the system packages '],
  [/^(setup|postStartCommand) /, 'Run in the sandbox: '],
  [/^call /, 'Tool: '],
  [/^build \w+$/, "Build the project's Dockerfile with network access"],
  [/^features \w+$/, "Install the dev container's features"],
  [/^service (\S+) (\S+) \w+$/, 'Start the service $1 from $2'],
  [/^mcp (.+) \w+$/, 'Use the MCP server $1'],
  [/^whole repository /, 'Copy the whole repository '],
  [/^this folder alone, without /, 'Copy only this folder, and not the repository '],
];

/** A grant in a few words, for a list. */
export function grantLabel(grant: string): string {
  const known = GRANT_WORDS.find(([pattern]) => pattern.test(grant));
  return known ? grant.replace(...known) : grant;
}
