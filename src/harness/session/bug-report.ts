import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { version } from '../../../package.json';
import { workingFolder, type Project } from '../../base/files/project';
import { Problem, toProblem } from '../../base/problem';
import type { Workspace } from '../workspace/state/workspace';

const EVENTS_LISTED = 30;

/**
 * Like `toProblem`, but for a bug in Belay it also writes a report next to the log. The report has the stack and the
 * types of the last events, and no text of the conversation or of any file.
 */
export function toReportedProblem(
  error: unknown,
  workspace: Pick<Workspace, 'log' | 'redactor' | keyof Project>,
): Problem {
  const { log, redactor, folder } = workspace;
  const problem = toProblem(error);
  if (problem.code === 'folder_too_large' && folder) return withWayBack(problem, workspace);
  if (problem === error) return problem;
  const file = join(dirname(log.file), `report-${Date.now()}.txt`);
  const report = [
    `Belay ${version}, Node ${process.versions.node}, ${process.platform} ${process.arch}`,
    error instanceof Error ? error.stack : String(error),
    `Last events: ${log.branch
      .slice(-EVENTS_LISTED)
      .map(({ type }) => type)
      .join(', ')}`,
  ].join('\n\n');
  try {
    writeFileSync(file, `${redactor?.redact(report) ?? report}\n`, { mode: 0o600 });
  } catch {
    // The error itself matters more than its report.
    return problem;
  }
  const nextStep = `The session and its pending changes are kept. Try again, and if it comes back, file a bug with \`${file}\`.`;
  return new Problem(problem.code, problem.message, nextStep);
}

/** The user opened a folder that may well fit, so the usual advice to open a smaller one would not help. */
function withWayBack({ code, message }: Problem, project: Project): Problem {
  return new Problem(
    code,
    message,
    `To work in ${workingFolder(project)} alone, set "wholeRepository": false in its .belay/config.json ` +
      '(in a terminal: there, run belay config set wholeRepository false --project), and start a new session.',
  );
}
