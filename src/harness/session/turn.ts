import { isDeepStrictEqual } from 'node:util';
import { messageOf, Problem } from '../../base/problem';
import { compactable } from '../agent/context/choose';
import { ContextWindow } from '../agent/context/context-window';
import { conversationFold, messagesOf } from '../agent/context/conversation';
import { goOnNote } from '../agent/context/last-reply';
import { closeOpenCalls } from '../agent/loop/run-calls';
import { guardWrites } from '../agent/tools/guard-writes';
import { runWithAgents } from '../features/subagents/feature';
import { answerWithoutTools } from '../features/task-templates/without-tools';
import { leftOpen } from '../features/todo/feature';
import { Budget } from '../llm/budget/budget';
import { LimitReached } from '../llm/budget/reached';
import type { CommandOf } from '../protocol/commands';
import { isMainRequest } from '../protocol/context';
import type { BodyOf, SessionEvent } from '../protocol/events';
import type { Settings } from '../protocol/settings';
import type { Progress } from '../protocol/updates';
import type { UserConfig } from '../store/config/config-files';
import { loadUserConfig } from '../store/config/load';
import { overviewFold } from '../store/overview';
import { LOST_WORK } from '../workspace/notes';
import { sync } from '../workspace/sync';
import { stateOf, type Workspace } from '../workspace/workspace';
import { abilitiesOf } from './abilities';
import { reported } from './bug-report';
import { requireRoom } from './clean-up';
import { messageEvent, type Message } from './message';
import type { SessionParts } from './parts';

/** After Stop, how long a guest has to end its command and report the last changes before it is cut off. */
const STOP_GRACE_MS = 10_000;

export interface TurnRequest {
  message?: Message;
  /** The turn only compacts, unless a message joins it. */
  compact?: { focus: string | undefined };
  settings: Settings;
  trustProject?: boolean;
  task?: CommandOf<'send'>['task'];
  /** Its reason is told to the model. */
  stop: AbortSignal;
  /** From this call until `turn_ended`, a message that is logged reaches the model within the turn. */
  onBegun(): void;
}

/** All that surrounds the loop: the sync and the sandbox before it, the last checkpoint and the outcome after it. */
export async function conductTurn(parts: SessionParts, given: TurnRequest): Promise<BodyOf<'turn_ended'>> {
  const { mode = given.settings.mode } = given.task ?? {};
  const request = { ...given, settings: { ...given.settings, ...(mode && { mode }) } };
  const { log } = parts.workspace;
  const { stop } = request;
  begin(parts, request);
  request.onBegun();

  const begunAt = log.branch.length;
  let failure = await workAndSettle(parts, request);
  while (failure === undefined && hasUnheardMessage(log.branch.slice(request.compact ? begunAt : 0)))
    failure = await workAndSettle(parts, { ...request, compact: undefined, task: undefined });
  const ending = { ...endingOf(failure, stop, parts.workspace), ...leftOpen(log) };
  if (mode !== given.settings.mode) log.append({ type: 'settings', settings: given.settings });
  log.append(ending);
  return ending;
}

/** Gives what went wrong, if anything. Either way, every call has its result and every change its checkpoint. */
async function workAndSettle(parts: SessionParts, request: TurnRequest): Promise<unknown> {
  const timeUp = new AbortController();
  const stop = AbortSignal.any([request.stop, timeUp.signal]);
  let cutOff: NodeJS.Timeout | undefined;
  const startGrace = (): void => void (cutOff = setTimeout(() => void parts.copy.disconnect(), STOP_GRACE_MS));
  stop.addEventListener('abort', startGrace);
  let failure: unknown;
  try {
    const { home, log } = parts.workspace;
    const config = await loadUserConfig(home);
    const budget = await Budget.open({
      home,
      log,
      config,
      sessionId: parts.sessionId,
      readCaps: () => parts.readCaps(request.settings),
    });
    const job = request.compact ? compactOnly : request.task?.tools === false ? answerWithoutTools : work;
    await budget.timed(timeUp, () => job(parts, { ...request, stop }, config, budget));
  } catch (error) {
    failure = timeUp.signal.reason ?? error;
  }
  try {
    closeOpenCalls(parts.workspace.log, stop.aborted ? messageOf(stop.reason) : 'The turn failed.');
    await parts.copy.checkpoint([]);
    await parts.copy.catchUp();
  } catch (error) {
    failure ??= error;
  } finally {
    stop.removeEventListener('abort', startGrace);
    clearTimeout(cutOff);
    parts.show({ type: 'progress', progress: null });
  }
  return failure;
}

function hasUnheardMessage(branch: SessionEvent[]): boolean {
  return branch
    .slice(branch.findLastIndex(isMainRequest) + 1)
    .some((event) => event.type === 'user_message' || (event.type === 'note' && event.source === LOST_WORK));
}

function begin({ workspace: { log }, secrets }: SessionParts, { message, settings, compact }: TurnRequest): void {
  const conversation = log.fold(conversationFold);
  const last = messagesOf(conversation).at(-1);
  if (!message && !last) throw new Problem('usage', 'This session has no task yet.', 'Give it a message.');
  if (compact && compactable(conversation).length === 0)
    throw new Problem(
      'usage',
      'There is nothing to compact.',
      'Your messages and pins always stay; drop one to take it out.',
    );
  if (!isDeepStrictEqual(log.fold(overviewFold).settings, settings)) log.append({ type: 'settings', settings });
  log.append({ type: 'turn_started' });
  if (message) log.append(messageEvent(message, secrets.redactor));
  else if (!compact && last?.role === 'assistant') log.append(goOnNote(log.branch));
}

async function work(
  parts: SessionParts,
  { settings, trustProject, stop }: TurnRequest,
  config: UserConfig,
  budget: Budget,
): Promise<void> {
  const { workspace, copy, environment, blobs, sessionId } = parts;
  requireRoom(workspace.home, config.storeLimitGb);
  // Work that runs beside the loop ends the turn, with its own error, as soon as it fails.
  const sideFailure = new AbortController();
  const signal = AbortSignal.any([stop, sideFailure.signal]);
  const beside = (task: Promise<unknown>): Promise<unknown> => task.catch((error: unknown) => sideFailure.abort(error));
  const options = { signal, onProgress: (progress: Progress | null) => parts.show({ type: 'progress', progress }) };

  const preparing = environment.prepare({ settings, config, trustProject }, options);
  const synced = beside(parts.commands.run(() => sync(workspace, options)));
  await Promise.all([beside(preparing.then((spec) => void beside(copy.startBeside(synced, spec, signal)))), synced]);
  signal.throwIfAborted();
  const spec = await preparing;
  options.onProgress(null);

  let starting = true;
  const started = beside(copy.ready(spec, signal)).finally(() => (starting = false));
  const unlessGuestDied = (error: unknown): void => {
    // The next call starts another guest, whose first scan finds the same changes.
    if (!(error instanceof Problem) || error.code !== 'sandbox_failed') throw error;
  };
  const features = await abilitiesOf(parts, settings, config, { signal, trustProject });
  await runWithAgents(parts, config, {
    sessionId,
    settings,
    fallbackChain: parts.models.fallbackChain(settings, config),
    blobs,
    signal,
    log: workspace.log,
    budget,
    features,
    tools: features.flatMap(({ tools = [] }) => tools),
    show: (update) => parts.show(update),
    sandbox: async () => guardWrites(await copy.ready(spec, signal), workspace.redactor),
    workingSandbox: () => copy.working,
    checkpoint: (wrote) => void beside(copy.checkpoint(wrote).catch(unlessGuestDied)),
  }).catch((error: unknown) => {
    // Otherwise a wrong key would be reported only once setup had finished.
    if (starting && environment.hasSetup) sideFailure.abort(error);
    throw error;
  });
  await started;
  sideFailure.signal.throwIfAborted();
  // If the guest died after the last call, only a new one can report what that call changed.
  if (stateOf(workspace).unscannedCall) await copy.ready(spec, signal);
}

async function compactOnly(
  parts: SessionParts,
  { settings, stop, compact }: TurnRequest,
  config: UserConfig,
  budget: Budget,
): Promise<void> {
  const features = await abilitiesOf(parts, settings, config);
  await new ContextWindow({
    sessionId: parts.sessionId,
    fallbackChain: parts.models.fallbackChain(settings, config),
    blobs: parts.blobs,
    signal: stop,
    log: parts.workspace.log,
    budget,
    features,
    tools: features.flatMap(({ tools = [] }) => tools),
    show: (update) => parts.show(update),
  }).compactOnDemand(compact?.focus);
}

function endingOf(failure: unknown, stop: AbortSignal, workspace: Workspace): BodyOf<'turn_ended'> {
  if (failure === undefined) return { type: 'turn_ended', outcome: 'done' };
  if (stop.aborted) return { type: 'turn_ended', outcome: 'stopped' };
  const { code, message, nextStep } = reported(failure, workspace);
  const extension = failure instanceof LimitReached ? failure.extension : undefined;
  const problem = { code, message, nextStep, ...(extension && { extension }) };
  return { type: 'turn_ended', outcome: code === 'limit' ? 'limit' : 'failed', problem };
}
