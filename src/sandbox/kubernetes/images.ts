import { Problem } from '../../base/problem';
import type { DerivedImage, ImageBuilder, PublishedImage, SandboxSpec, StartOptions } from '../backend';
import { recipeFor } from '../combined-image';

/** What this process has pushed, by the repository and what the image is made from. */
const published = new Map<string, PublishedImage>();

/** Has the images that no registry holds built by the user's Docker, and pushed to their registry. */
export class Images {
  private readonly derived = new Set<string>();

  constructor(private readonly builder: ImageBuilder) {}

  /** The spec with an image that the cluster can pull. */
  async pullable(spec: SandboxSpec, registry: string | undefined, options: StartOptions): Promise<SandboxSpec> {
    const { image, build, features = [], user } = spec;
    const what = [
      build && `The image from ${build.dockerfile}`,
      features.length > 0 && 'The image with the dev container features',
      recipeFor(image) && `The image ${image}, which has several toolchains,`,
      this.derived.has(image) && 'The image with the system packages',
    ].find((text) => text);
    if (!what) return spec;
    const withoutFiles = (name: string, value: unknown): unknown => (name === 'files' ? undefined : value);
    const key = JSON.stringify([registry, image, build, features, user], withoutFiles);
    const made =
      published.get(key) ?? (await building(what, registry, (to) => this.builder.publish(spec, to, options)));
    published.set(key, made);
    return {
      ...spec,
      image: made.image,
      user: made.user,
      derivedVariables: { ...made.variables, ...spec.derivedVariables },
    };
  }

  async derive(
    spec: SandboxSpec,
    recipe: string,
    registry: string | undefined,
    options: StartOptions,
  ): Promise<DerivedImage | undefined> {
    const image = await building('An image with system packages', registry, () =>
      this.builder.derive(spec, recipe, options),
    );
    if (image) this.derived.add(image.name);
    return image;
  }
}

async function building<Result>(
  what: string,
  registry: string | undefined,
  work: (registry: string) => Promise<Result>,
): Promise<Result> {
  const needs = `${what} has to be built, and pushed to a registry that the cluster can pull from.`;
  const instead = 'Or push such an image yourself, and set "image" in .belay/config.json.';
  if (!registry)
    throw new Problem(
      'config',
      needs,
      `Set "kubernetes.registry" in your config.json, and Belay does that with your Docker. ${instead}`,
    );
  return work(registry).catch((error: unknown) => {
    if (!(error instanceof Problem) || !error.code.startsWith('engine_')) throw error;
    throw new Problem('image_missing', `${needs} ${error.message}`, `${error.nextStep} ${instead}`);
  });
}
