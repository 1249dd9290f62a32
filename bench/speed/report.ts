import type { AgentName } from './agents';
import { FIGURES, type Figures, type Floors } from './measure';
import { formatNumber, table } from './statistics';
import type { Wait } from './waits';

export interface EditorFigures {
  activationMs: number;
  sendToResultMs: number;
  followUpMs: number;
  longestBlockMs: number;
}

export interface Results {
  agents: Map<AgentName, Figures>;
  floors: Floors;
  waits: Record<'first' | 'verdict' | 'setup' | 'accept', Wait>;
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

export function targetsTable({ agents, floors, editor, waits }: Results): string {
  const of = (name: AgentName, figure: keyof Figures): number => agents.get(name)?.[figure] ?? NaN;
  const beside = (figure: keyof Figures, peer: AgentName, times = 1): Target => [
    FIGURES[figure],
    `${times === 1 ? '' : `${times} × `}${peer}'s`,
    of('Belay', figure),
    times * of(peer, figure),
  ];
  const { first, verdict, setup, accept } = waits;
  const targets: Target[] = [
    beside('result', 'pi', 0.9),
    beside('resultBig', 'pi', 0.9),
    [
      'The same in a first session (ms)',
      '1.5 × (`git clone` + `docker run`)',
      first.belay,
      1.5 * (first.floor + floors.dockerRun),
    ],
    beside('tax', 'pi'),
    beside('taxBigSlow', 'pi'),
    beside('taxBig', 'pi', 1.3),
    [
      "From the model's last word to a second verdict (ms)",
      "the checks' time + 300",
      verdict.belay,
      verdict.floor + 300,
    ],
    ['Setup of 50,000 files from the cache (ms)', '0.2 × `cp -r`', setup.belay, 0.2 * setup.floor],
    ['Accept of 5,000 files (ms)', '2 × `git checkout`', accept.belay, 2 * accept.floor],
    beside('peak', 'Codex'),
    ["The extension host's longest block, opening 49 MB (ms)", 'fixed', editor?.longestBlockMs, 50],
  ];
  const rows = targets.map(([figure, rule, measured = NaN, most]) => {
    const outcome = Number.isNaN(measured + most) ? 'not measured' : measured <= most ? 'met' : '**missed**';
    return [figure, rule, formatNumber(most), formatNumber(measured), outcome];
  });
  return table(['Figure', 'At most', 'Which is', 'Belay', ''], rows);
}
