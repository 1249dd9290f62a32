import type { StartOptions } from './backend';
import type { Identity, ImageFacts } from './identity';

const MARK = 'belay-variables:';
/** Start-up files may print, so the variables stand between two marks. */
const SCRIPT = `HOME=$3 USER=$4 timeout -s KILL 20 "$1" "$2" 'printf ${MARK}; cat /proc/self/environ; printf ${MARK}' </dev/null; echo`;
/** These describe the probing shell and its container, not the user's tools. */
const OF_THE_SHELL = /^(_|PWD|OLDPWD|SHLVL|HOSTNAME|TERM|PS\d|PROMPT_COMMAND|LS_COLORS)$/;

/**
 * The image's variables, with those that the user's shell sets when it is started with `flags`. This is a dev container's
 * `userEnvProbe`, through which version managers such as nvm, rbenv and mise reach the PATH. `run` gives a script's
 * output, as that user in the image.
 */
export async function shellVariables(
  { facts, identity, flags }: { facts: ImageFacts; identity: Identity; flags: string },
  run: (script: { text: string; args: string[] }) => Promise<string>,
  options: Pick<StartOptions, 'onWarning'>,
): Promise<Record<string, string>> {
  const { name, home } = identity;
  const listed = facts.variables.SHELL || facts.users.find(([user]) => user === name)?.[6] || '';
  const shell = listed.endsWith('sh') ? listed : '/bin/sh';
  const output = await run({ text: SCRIPT, args: [shell, flags, home, name] });
  const [, environ, end] = output.split(MARK);
  if (environ === undefined || end === undefined) {
    options.onWarning?.(
      `The dev container's \`${shell} ${flags}\` failed or took over 20 seconds, so commands lack the variables that its start-up files set. Correct those, or set "userEnvProbe" to "none".`,
    );
    return facts.variables;
  }
  const pairs = environ.split('\0').flatMap((pair): [string, string][] => {
    const [, variable, value = ''] = /^([A-Za-z_]\w*)=(.*)/s.exec(pair) ?? [];
    return variable && !OF_THE_SHELL.test(variable) ? [[variable, value]] : [];
  });
  const probed = Object.fromEntries(pairs);
  // /etc/profile often resets PATH, so the image's own folders keep their order, behind those that the shell adds.
  const own = facts.variables.PATH?.split(':') ?? [];
  const added = probed.PATH?.split(':').filter((folder) => !own.includes(folder)) ?? [];
  return { ...facts.variables, ...probed, PATH: [...new Set([...added, ...own])].join(':') };
}
