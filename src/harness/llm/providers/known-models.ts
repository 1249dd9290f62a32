import type { ModelFacts } from './provider';

/** From the vendors' documentation. The first match counts. */
const KNOWN: [RegExp, ModelFacts][] = [
  [
    /^claude-(opus|sonnet|haiku|fable|mythos)-5\b/,
    { contextWindow: 1_000_000, maxOutputTokens: 128_000, images: true },
  ],
  [/^claude-(opus|sonnet|haiku)-4-5\b/, { contextWindow: 200_000, maxOutputTokens: 64_000, images: true }],
  [/^gpt-6(\.\d+)?-(astra|sol|terra|luna)\b/, { contextWindow: 922_000, maxOutputTokens: 128_000, images: true }],
];

export function knownFacts(id: string): ModelFacts {
  return KNOWN.find(([pattern]) => pattern.test(id))?.[1] ?? {};
}
