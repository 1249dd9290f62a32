import { acceptsRun } from './accepts';
import { chaosRun } from './run';

async function told(run: typeof chaosRun, seed: number): Promise<void> {
  const story: string[] = [];
  await run(seed, (line) => story.push(line)).catch((cause) => {
    throw new Error([cause.message, ...story].join('\n'), { cause });
  });
}

describe('a session under random faults', () => {
  for (const seed of [3, 4])
    it(`keeps its history, its changes and the user's folder with seed ${seed}`, () => told(chaosRun, seed));
});

describe("a session with a cheating agent, amid the user's saves, checks and stops", () => {
  for (let seed = 1; seed <= 12; seed++)
    it(`accepts automatically only files on which the check passed, with seed ${seed}`, () => told(acceptsRun, seed));
});
