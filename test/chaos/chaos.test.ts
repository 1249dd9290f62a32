import { chaosRun } from './run';

describe('a session under random faults', () => {
  for (const seed of [3, 4])
    it(`keeps its history, its changes and the user's folder with seed ${seed}`, async () => {
      const story: string[] = [];
      await chaosRun(seed, (line) => story.push(line)).catch((cause) => {
        throw new Error([cause.message, ...story].join('\n'), { cause });
      });
    });
});
