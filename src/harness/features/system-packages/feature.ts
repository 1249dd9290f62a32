import type { Feature, SessionServices } from '../../agent/feature';
import type { TurnContext } from '../../agent/turn-context';
import { valueAt } from '../../environment/projects/ecosystem';
import type { Progress } from '../../protocol/events';
import type { ConsentQuestion } from '../../protocol/questions';
import { warnOnce } from '../../store/event-log';
import { requestedPackages } from './requests';

/** What sudo and the package managers print for a user who is not root. */
const NEEDS_ROOT =
  /\bsudo: (command )?not found|"no new privileges" flag|are you root\?|\/var\/lib\/(apt|dpkg)\/.*Permission denied|Unable to (lock database|open log): Permission denied|superuser privilege/i;
/** What is left when the install's own errors were silenced, or the image has another package manager. */
const MAY_LACK_PACKAGE = /not found|, no output\]$/;
/** An install that says nothing, and that no test guards, has failed however the command ends. */
const SILENCED_INSTALL =
  /^(?![^]*(\bif\b|\|\|\s*[({]?\s*(sudo|apt|apk|dnf|yum)))[^]*\b(apt|apk|dnf|yum)\b.*>\s*\/dev\/null/;
const HOW_TO_ASK =
  'There is no root here. To get system packages, run `apt-get install NAME...` by itself, with each name written out. The user is then asked.';

/**
 * Lets the agent ask for system packages. An install command fails in the sandbox, which has no root, and Belay takes
 * that as the request. So the model needs no tool and no instruction.
 */
export const systemPackagesFeature: Feature = {
  open: (session) => ({
    turn({ trustProject }) {
      let mustRestart = false;
      return {
        async afterCall(call, output, turn) {
          const command = call.tool.name === 'bash' ? valueAt(call.args, 'command') : undefined;
          if (typeof command !== 'string') return undefined;
          const hasFailed = output.status === 'error';
          const needsRoot = NEEDS_ROOT.test(output.text) && (hasFailed || /\b(sudo|apt|apk|dnf|yum)\b/.test(command));
          const mayHaveFailed = (hasFailed && MAY_LACK_PACKAGE.test(output.text)) || SILENCED_INSTALL.test(command);
          if (!needsRoot && !mayHaveFailed) return undefined;
          const names = await requestedPackages(command, session.host.assets);
          if (names?.length === 0 && !needsRoot) return undefined;
          const before = session.environment.spec;
          const answer = await answerRequest(session, names, turn, trustProject);
          mustRestart ||= session.environment.spec !== before;
          return { ...output, text: `${output.text}\n[${answer}]` };
        },
        // The restart comes before the next request, so that the model hears with it what was lost.
        async beforeStep(turn) {
          if (!mustRestart) return;
          mustRestart = false;
          await turn.sandbox();
        },
      };
    },
  }),
};

/** Asks the user, installs the packages, and returns what to tell the model. */
async function answerRequest(
  { environment, workspace, control }: SessionServices,
  names: string[] | undefined,
  { agentId, signal }: TurnContext,
  trustProject = false,
): Promise<string> {
  if (!environment.canAddPackages) return 'This sandbox cannot get system packages. Tell the user which you need.';
  if (agentId !== undefined) return 'Only the main agent can ask for system packages. Name them in your report.';
  if (!names?.length) return HOW_TO_ASK;
  const wanted = names.filter((name) => !environment.hasPackage(name));
  if (wanted.length === 0) return `Already installed: ${names.join(' ')}. Run the rest without the install.`;

  const list = wanted.join(' ');
  const question: ConsentQuestion = {
    kind: 'packages',
    question: 'Add system packages to the sandbox, as the agent asks?',
    items: [{ grant: `packages ${list}`, text: `Install from public hosts, for this session: ${list}` }],
    details: [
      'The sandbox restarts. Its files stay; its processes and terminals end, and its services lose their data.',
    ],
    choices: ['once', 'deny'],
  };
  if (!trustProject && (await environment.consents.obtain(question, signal)).size === 0) {
    if (!environment.consents.canAsk)
      warnOnce(workspace.log, [
        `The agent asked for the system packages ${list}. Nobody could be asked to allow that (in a terminal: --trust-project allows it).`,
      ]);
    return `The user has not agreed to install ${list}. Do without, or say that you need it.`;
  }
  const onProgress = (progress: Progress | null): void => control.show({ type: 'progress', progress });
  const isAdded = await environment.addPackages(wanted, { signal, onProgress }).finally(() => onProgress(null));
  return isAdded
    ? `That needs root, so Belay has installed ${list} for you, and for the checks. Run the rest without the install. The sandbox restarts: the project folder, your commits and HOME stay, but processes, /tmp and the services' data do not.`
    : `Belay could not install ${list}. The sandbox is as it was.`;
}
