import * as z from 'zod';
import { MAX_FRONT_MATTER_LENGTH } from '../../store/config/front-matter';
import type { RuleJobs } from '../rules/match';
import { ruleSchema, type Example, type RuleKeys } from '../rules/rule-schema';
import type { Correction } from './correction';
import type { Draft } from './draft';
import { faultOnExamples, type Bench } from './examples';

const MAX_EXAMPLES = 3;
const MAX_EXAMPLE_CHARACTERS = 1000;

export type Verified = { keys: RuleKeys; text: string } | { fault: string };

/** A draft as the text of a rule's file, if it passes its test on the correction and on the examples that it will hold. */
export async function verify(bench: Bench, draft: Draft, correction: Correction): Promise<Verified> {
  const { kind, paths, pattern, command } = draft;
  if ((kind === 'pattern' && !pattern) || (kind === 'command' && !command)) return { fault: `It has no "${kind}".` };
  const parsed = ruleSchema.safeParse({
    paths: paths.length > 0 ? paths : correction.files.map(({ path }) => globOf(path)),
    pattern: kind === 'pattern' || kind === 'flag' ? pattern || undefined : undefined,
    command: kind === 'command' ? command : undefined,
    flag: kind === 'flag' || undefined,
  });
  if (!parsed.success) return { fault: z.prettifyError(parsed.error) };
  const examples = kind === 'command' ? wholeFiles(correction) : await lineExamples(bench, parsed.data, correction);
  if ('fault' in examples) return examples;

  const keys = { ...parsed.data, examples };
  const header = (await import('yaml')).stringify(keys, { lineWidth: 0, aliasDuplicateObjects: false });
  if (header.length > MAX_FRONT_MATTER_LENGTH)
    return { fault: `With its examples, it is longer than ${MAX_FRONT_MATTER_LENGTH} characters. Use no command.` };
  const fault = await faultOnExamples(bench, keys);
  return fault ? { fault } : { keys, text: `---\n${header}---\n${draft.message}\n` };
}

type Examples = NonNullable<RuleKeys['examples']>;

function wholeFiles({ files }: Correction): Examples {
  return {
    bad: files.map(({ path, badFile }) => ({ path, text: badFile })),
    good: files.map(({ path, goodFile }) => ({ path, text: goodFile })),
  };
}

/** The rule is tested on every line, and keeps a few short examples. */
async function lineExamples(
  bench: Bench,
  rule: RuleKeys,
  { files }: Correction,
): Promise<Examples | { fault: string }> {
  const bad = files.flatMap(({ path, bad: blocks }): Example[] =>
    blocks.length > 0 ? blocks.map((text) => ({ path, text })) : [{ path }],
  );
  const good = files.flatMap(({ path, good: blocks }) => blocks.map((text) => ({ path, text })));
  const { hits } = await bench.worker.of<RuleJobs>().run('matchExamples', rule, bad);
  if (hits.length === 0)
    return { fault: `Its ${rule.pattern ? 'paths and pattern match no bad line' : 'paths cover no bad file'}.` };
  const caught = bad.filter((_, index) => hits.some((hit) => hit.index === index));
  const fault = await faultOnExamples(bench, { ...rule, examples: { bad: caught, good } });
  if (fault) return { fault };
  return {
    bad: hits.slice(0, MAX_EXAMPLES).map(({ index, path, lines: [first] }) => {
      const text = bad[index]?.text;
      return {
        path,
        text: first && text && text.length > MAX_EXAMPLE_CHARACTERS ? `${first.text}\n` : shortened(text),
      };
    }),
    good: good.slice(0, MAX_EXAMPLES).map(({ path, text }) => ({ path, text: shortened(text) })),
  };
}

/** Cuts between lines. */
function shortened(text: string | undefined): string | undefined {
  return text?.slice(0, text.lastIndexOf('\n', MAX_EXAMPLE_CHARACTERS) + 1);
}

function globOf(path: string): string {
  return `/${path.replace(/[*?[\]{}()!+@|\\]/g, '?')}`;
}
