import { bash, say } from './scenario';

export const CONVENTION = 'End every greeting with an exclamation mark.';

/** Cases whose hidden check wants a convention that no task states. The last is held out. */
export function greetingCases(image: string, names = ['ada', 'bob', 'cyd']): Record<string, string> {
  return Object.fromEntries(
    names.flatMap((name, index) =>
      Object.entries({
        'case.json': JSON.stringify({
          version: 1,
          task: `Greet ${name} in greeting.txt.`,
          check: 'sh hidden.sh',
          image,
          heldOut: index === names.length - 1,
        }),
        'start/README': index > 0 ? `The REFERENCE_FIX for ${names[0]}, long enough\n` : 'Greetings\n',
        'check/hidden.sh': `echo HIDDEN_TEST for ${name}; grep -x 'Hello, ${name}!' greeting.txt\n`,
        'solution/greeting.txt': `Hello, ${name}!\n`,
        'solution/NOTES': `The REFERENCE_FIX for ${name}, long enough\n`,
      }).map(([path, text]) => [`.belay/evals/${name}/${path}`, text]),
    ),
  );
}

export const isProposer = ({ system }) => system.startsWith('You improve the standing instructions');

/** An agent that follows the convention only when its instructions have it, in general or for that name. */
export function greeter({ system, text, toolResults }) {
  if (toolResults.length > 0) return say('Greeted.');
  const [, name] = /Greet (\w+)/.exec(text)!;
  const mark = system.includes(CONVENTION) || system.includes(`Hello, ${name}!`) ? '!' : '';
  return bash(`cat README; echo 'Hello, ${name}${mark}' >greeting.txt`);
}

export const proposal = (reason: string, files: object) => say(JSON.stringify({ reason, files }));
