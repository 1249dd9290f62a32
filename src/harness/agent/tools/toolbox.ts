import { posix } from 'node:path';
import * as z from 'zod';
import { oncePerObject } from '../../../base/once-per-object';
import { cutMiddle, quote } from '../../../base/text/cut';
import { SANDBOX_ROOT } from '../../../sandbox/backend';
import { GuestError } from '../../../sandbox/sandbox';
import type { ToolCall, ToolSpec } from '../../protocol/content';
import { announceWithheld } from '../../workspace/copy/withheld';
import type { Feature } from '../feature';
import { ToolRefusal, type Tool, type ToolContext, type ToolOutput, type ValidCall } from '../turn';
import { applyPatch } from './apply-patch';
import { parseArguments } from './arguments';
import { bash } from './bash';
import { edit } from './edit';
import { jobs, noteEndedJobs } from './jobs';
import { read } from './read';
import { search } from './search';
import { write } from './write';

export type RunnableCall = ValidCall & { run(context: ToolContext): Promise<ToolOutput> };

/** Each tool keeps below this by itself, and says how to get the rest. This cap holds for one that does not. */
export const MAX_RESULT_BYTES = 50_000;

const ADVICE: Record<string, string> = {
  ENOENT: "Relative paths start at the project's root; search with a glob finds a file by its name.",
  EISDIR: 'To list the files of a folder, call search with it as the path and no pattern.',
  ENOTDIR: 'A part of the path is a file, where a folder is needed.',
  EACCES: 'You are not root. If the file is read-only, chmod it with bash first.',
  TOO_LARGE: 'Work on it with bash instead, e.g. with head, grep or sed.',
  CHANGED: 'Something else changed the file meanwhile, so nothing was written. Read it, then try again.',
};

/** GPT-5 and later, and Codex, under whatever prefix a gateway gives them. Azure's `gpt-35` is GPT-3.5. */
const TRAINED_ON_PATCHES = /(^|[/.:_-])(gpt-([5-9]|[12]\d)|codex)(?![\da-z])/i;

const knownParameters = oncePerObject(parametersOf);

/** The tools that a model is offered. */
export function toolsFor(model: string): Tool[] {
  if (!TRAINED_ON_PATCHES.test(model)) return [bash, read, edit, write, search, jobs];
  const description = write.description.replace(`use ${edit.name}`, `use ${applyPatch.name}`);
  return [bash, read, applyPatch, { ...write, description }, search, jobs];
}

export function toolSpec({ name, description, schema, parameters: ready }: Tool): ToolSpec {
  return { name, description, parameters: ready ?? knownParameters(schema) };
}

function parametersOf(schema: Tool['schema']): ToolSpec['parameters'] {
  const parameters = z.toJSONSchema(schema, {
    io: 'input',
    override({ jsonSchema }) {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      delete jsonSchema.minLength;
    },
  });
  delete parameters.$schema;
  return { ...parameters };
}

/** Checks a call without running it. A refusal tells the model how to put the call right. */
export function prepareCall(tools: Tool[], call: Omit<ToolCall, 'type'>): RunnableCall | { refusal: string } {
  const tool = tools.find(({ name }) => name === call.name);
  if (!tool) {
    const names = tools.map(({ name }) => name).join(', ');
    return { refusal: `There is no tool named ${quote(call.name)}. Call one of these: ${names}.` };
  }
  const parsed = parseArguments(tool.schema, toolSpec(tool), call.arguments);
  if ('refusal' in parsed) return parsed;
  const { args } = parsed;
  return {
    id: call.id,
    name: tool.name,
    args,
    tool,
    run: async (context) => capped(await runTool(tool, args, context)),
  };
}

async function runTool(tool: Tool, args: unknown, context: ToolContext): Promise<ToolOutput> {
  try {
    return await tool.run(args, context);
  } catch (error) {
    if (error instanceof ToolRefusal) return { status: 'error', text: error.message };
    if (!(error instanceof GuestError)) throw error;
    return { status: 'error', text: `${error.message}\n${adviceFor(error, args)}`.trim() };
  }
}

/** Small models write `/name` for a file at the project's root. Advice to chmod or search would lead them astray. */
function adviceFor({ code }: GuestError, args: unknown): string {
  const { path = '' } = args as { path?: string };
  const isOutside = path.startsWith('/') && !`${path}/`.startsWith(`${SANDBOX_ROOT}/`);
  if (isOutside && ['ENOENT', 'EACCES', 'EROFS'].includes(code))
    return `That path is outside the project. Use a relative path, such as ${quote(posix.basename(path))}.`;
  return ADVICE[code] ?? '';
}

function capped(output: ToolOutput): ToolOutput {
  const text = output.text.toWellFormed();
  if (Buffer.byteLength(text) <= MAX_RESULT_BYTES) return { ...output, text };
  return { ...output, text: cutMiddle(text, MAX_RESULT_BYTES), truncated: true };
}

/** The tools for files and commands, and the notes that tell the model of ended jobs and withheld files. */
export const coreToolsFeature: Feature = {
  open: ({ workspace, environment }) => ({
    turn: ({ settings }) => ({
      tools: toolsFor(settings.model),
      async beforeStep(turn) {
        await noteEndedJobs(turn.log, turn.workingSandbox());
        await announceWithheld(workspace, environment.provisions.includedPaths);
      },
    }),
  }),
};
