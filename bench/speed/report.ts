import type { AgentName } from './agents';
import { FIGURES, type Figures, type Floors } from './measure';
import { formatNumber, table } from './statistics';

export interface EditorFigures {
  activationMs: number;
  sendToResultMs: number;
  followUpMs: number;
}

export interface Results {
  agents: Map<AgentName, Figures>;
  floors: Floors;
  editor: EditorFigures | undefined;
}

type Target = [figure: string, rule: string, measured: number | undefined, most: number];

export function figuresTable({ agents }: Results): string {
  const rows = Object.entries(FIGURES).map(([key, label]) => [
    label,
    ...[...agents.values()].map((figures) => formatNumber(figures[key as keyof Figures])),
  ]);
  return table(['', ...agents.keys()], rows);
}

export function targetsTable({ agents, floors, editor }: Results): string {
  const of = (name: AgentName, figure: keyof Figures): number => agents.get(name)?.[figure] ?? NaN;
  const ours = (figure: keyof Figures): number => of('Belay', figure);
  const targets: Target[] = [
    ['Tax, 10 files (ms)', "0.7 × pi's", ours('tax'), 0.7 * of('pi', 'tax')],
    ['Tax, 20,000 files (ms)', "Codex's", ours('taxBig'), of('Codex', 'taxBig')],
    ['Tax, 20,000 files (ms)', "0.4 × OpenCode's", ours('taxBig'), 0.4 * of('OpenCode', 'taxBig')],
    ['Tax, 20,000 files, slow model (ms)', '1.2 × ours on 10 files', ours('taxBigSlow'), 1.2 * ours('tax')],
    ['Tax, steps 451–500 (ms)', '1.3 × steps 1–50', ours('taxLast'), 1.3 * ours('taxFirst')],
    ['Start to first request (ms)', "Codex's", ours('start'), of('Codex', 'start')],
    ['Start to first tool result, 20,000 files (ms)', '3 × `docker run`', ours('resultBig'), 3 * floors.dockerRun],
    [
      'Send to first tool result, panel open (ms)',
      '0.3 × `docker run`',
      editor?.sendToResultMs,
      0.3 * floors.dockerRun,
    ],
    ['The same for a follow-up (ms)', '0.3 × `docker run`', editor?.followUpMs, 0.3 * floors.dockerRun],
    ['Peak memory at 500 steps (MiB)', "Codex's", ours('peak'), of('Codex', 'peak')],
    ['Extension activation (ms)', '50 ms', editor?.activationMs, 50],
  ];
  const rows = targets.map(([figure, rule, measured = NaN, most]) => {
    const verdict = Number.isNaN(measured + most) ? 'not measured' : measured <= most ? 'met' : '**missed**';
    return [figure, rule, formatNumber(most), formatNumber(measured), verdict];
  });
  return table(['Figure', 'At most', 'Which is', 'Belay', ''], rows);
}
