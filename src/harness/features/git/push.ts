import { stripVTControlCharacters } from 'node:util';
import { GitError, gitOf, type GitProgram } from '../../../base/git/run';
import { Problem } from '../../../base/problem';
import type { SessionServices } from '../../agent/feature';
import type { CommandOf } from '../../protocol/commands';
import { pullRequestFault, pushSchema, type Push } from '../../protocol/git';
import { EventLog } from '../../store/event-log';
import { usersProgram } from '../../workspace/live/git';
import { commitOf } from '../task-templates/git-changes';
import { createPullRequest } from './gh';
import { pushesOf, savedText } from './pull-request';
import { findPushTarget, type PullRequestBase, type PushTarget } from './push-target';
import { compareUrl, headName, upstreamRemote, withoutCredentials, type Remote } from './remotes';

const MAX_OUTPUT_CHARACTERS = 4000;
/** What `git push --porcelain` prints itself. The rest of its stdout is the pre-push hook's. */
const PORCELAIN_LINE = /^(To .*|Done|.\t\S+:\S+\t.*)\n?/gm;
const NOT_PUSHED_LINE = /^error: failed to push some refs.*/m;
const CONNECTION_FAILED = /^(fatal:|error: RPC|send-pack:)/m;
const NEEDS_LOGIN = /terminal prompts disabled|Authentication failed|Permission denied \(|Host key verification failed/;

/** Pushes a delivery's branch, and creates its pull request unless `pushOnly` is set. */
export async function push(session: SessionServices, command: CommandOf<'push'>, signal: AbortSignal): Promise<Push> {
  const { workspace, environment } = session;
  await environment.secrets.learn();
  // In the queue, an undo either has finished or will see the push.
  const target = await workspace.queue.run(async () => {
    const found = await findPushTarget(workspace, command);
    workspace.pushing = found.branch;
    return found;
  });
  try {
    return await pushAndRequest(session, target, command, signal);
  } finally {
    workspace.pushing = undefined;
  }
}

async function pushAndRequest(
  { workspace: { log, root }, host, control }: SessionServices,
  target: PushTarget,
  command: CommandOf<'push'>,
  signal: AbortSignal,
): Promise<Push> {
  const { git, delivery, branch, tip, remote } = target;
  const request = command.pushOnly ? undefined : pullRequestOf(log, target, command);
  if (command.tip !== undefined && command.tip !== tip)
    throw new Problem(
      'stale_hunk',
      `Nothing was pushed, because ${branch} has moved since it was shown.`,
      'Look at it again.',
    );

  const earlier = pushesOf(log, target).at(-1);
  const isPushed = earlier?.to === tip && (await commitOf(git, `refs/remotes/${remote.name}/${branch}`)) === tip;
  if (isPushed && (earlier.url || !(request || earlier.failure)))
    return pushSchema.parse({ ...earlier, wasOpen: earlier.url ? true : undefined });

  const pushed: Push = { deliveryId: delivery.id, remote: withoutCredentials(remote.name), branch, to: tip };
  try {
    // A progress line would be drawn over git's question.
    if (!command.canPrompt) control.show({ type: 'progress', progress: { label: `Pushing ${branch}` } });
    await pushBranch(usersProgram('git', root, host.env), target, command, signal);
    if (request) {
      const { base, title, body } = request;
      control.show({ type: 'progress', progress: { label: 'Creating the pull request' } });
      const head = headName(remote, base.remote, branch);
      Object.assign(
        pushed,
        await createPullRequest(usersProgram('gh', root, host.env), { head, base: base.branch, title, body }, signal),
      );
      if (pushed.failure) pushed.compareUrl = compareUrl(remote, branch, base.remote, base.branch);
    }
  } finally {
    control.show({ type: 'progress', progress: null });
  }
  return pushSchema.parse(log.append({ type: 'pushed', ...pushed }));
}

/** Throws unless a pull request can be made with this text. The text is logged first, so that no failure loses it. */
function pullRequestOf(
  log: EventLog,
  { base, delivery, tip }: PushTarget,
  { title: given = '', body = '', tip: shown = tip }: CommandOf<'push'>,
): { base: PullRequestBase; title: string; body: string } {
  if (base instanceof Problem) throw new Problem(base.code, `Nothing was pushed. ${base.message}`, base.nextStep);
  const title = given.trim();
  const fault = pullRequestFault({ title, body });
  if (fault) throw new Problem('usage', `Nothing was pushed. ${fault}`, 'Edit it, and try again.');
  const saved = savedText(log, delivery.id);
  if (saved?.title !== title || saved.body !== body)
    log.append({ type: 'pull_request_text', deliveryId: delivery.id, to: shown, title, body });
  return { base, title, body };
}

async function pushBranch(
  program: GitProgram | undefined,
  { git, branch, remote }: PushTarget,
  { canPrompt }: CommandOf<'push'>,
  signal: AbortSignal,
): Promise<void> {
  // A branch that pulls from one remote and pushes to another keeps its upstream.
  const setsUpstream = ((await upstreamRemote(git, branch)) ?? remote.name) === remote.name;
  const ref = `refs/heads/${branch}`;
  // With both sides named, no refspec in the user's config can force the push or send it to another branch.
  const args = [
    'push',
    '--porcelain',
    '--no-follow-tags',
    ...(setsUpstream ? ['--set-upstream'] : []),
    '--',
    remote.name,
    `${ref}:${ref}`,
  ];
  const detached = !canPrompt && process.platform !== 'win32';
  const pusher = gitOf(program && { ...program, signal, detached }).with(
    canPrompt ? {} : { GIT_TERMINAL_PROMPT: '0', SSH_ASKPASS_REQUIRE: 'force' },
  );
  let output = '';
  try {
    for await (const chunk of pusher.stream(args)) output = (output + chunk.toString()).slice(-MAX_OUTPUT_CHARACTERS);
  } catch (error) {
    if (signal.aborted)
      throw new Problem('usage', 'Stopped. The push may not have arrived.', 'Push again when you are ready.');
    throw error instanceof GitError ? refusal(output, error.message, branch, remote) : error;
  }
}

function refusal(stdout: string, stderr: string, branch: string, { name }: Remote): Problem {
  const problem = (cause: string, nextStep: string): Problem =>
    new Problem('git_failed', withoutCredentials(`Nothing was pushed. ${cause}`), withoutCredentials(nextStep));
  const verdict = /^!\t\S+\t(.*)/m.exec(stdout)?.[1];
  if (verdict?.startsWith('[rejected]'))
    return problem(
      `The branch ${branch} on ${name} has commits that yours lacks, and Belay never forces a push.`,
      `Pull them with "git pull --rebase ${name} ${branch}" on that branch, and push again.`,
    );
  const parts = [stdout.replace(PORCELAIN_LINE, ''), stderr.replace(NOT_PUSHED_LINE, ''), verdict];
  const said = stripVTControlCharacters(parts.flatMap((part) => part?.trim() || []).join('\n'));
  // Git does not name the hook. It gives up with neither a verdict on the branch nor an error of its own.
  const isHook = !verdict && NOT_PUSHED_LINE.test(stderr) && !CONNECTION_FAILED.test(stderr);
  const cause = isHook ? 'Your pre-push hook failed' : verdict ? `${name} refused the push` : 'Git failed';
  return problem(
    said ? `${cause}:\n${said}` : `${cause}, and printed nothing.`,
    NEEDS_LOGIN.test(stderr)
      ? 'Sign in with a credential helper or ssh-agent, and push again (in a terminal: "belay push" lets git ask you).'
      : 'Fix that, and push again.',
  );
}
