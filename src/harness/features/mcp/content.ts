import type { Client, ContentBlock, RequestOptions } from '@modelcontextprotocol/client';
import { inspectImage } from '../../../base/files/image';
import type { ToolOutput } from '../../agent/tool';

const MAX_IMAGES = 4;

export interface Resource {
  /** For a template, with `{name}` where a value goes. */
  uri: string;
  name: string;
}

export type Content = Required<Pick<ToolOutput, 'text' | 'images'>>;

/** Text and images. Anything else is named and left out. */
export async function contentOf(blocks: ContentBlock[]): Promise<Content> {
  const images: Content['images'] = [];
  async function binary(base64: string, label = 'binary data'): Promise<string> {
    const bytes = Buffer.from(base64, 'base64');
    if (images.length >= MAX_IMAGES) return `[Left out: ${label}. A result may have ${MAX_IMAGES} images.]`;
    const image = await inspectImage(bytes);
    if (!image) return `[Left out: ${bytes.length} bytes of ${label}.]`;
    if ('fault' in image) return `[Left out: an image that ${image.fault}.]`;
    return `[Image ${images.push({ mediaType: image.mediaType, bytes })}]`;
  }
  const lines: string[] = [];
  for (const block of blocks) {
    if (block.type === 'text') lines.push(block.text);
    else if (block.type === 'resource_link') lines.push(`[Resource ${block.uri}: ${block.name}]`);
    else if (block.type !== 'resource') lines.push(await binary(block.data, block.mimeType));
    else if ('text' in block.resource) lines.push(block.resource.text);
    else lines.push(await binary(block.resource.blob, block.resource.mimeType));
  }
  return { text: lines.join('\n'), images };
}

export async function listResources(client: Client, options: RequestOptions): Promise<Resource[]> {
  if (!client.getServerCapabilities()?.resources) return [];
  const [{ resources }, templates] = await Promise.all([
    client.listResources(undefined, options),
    // Many servers do not know this request.
    client.listResourceTemplates(undefined, options).catch(() => undefined),
  ]);
  return [
    ...resources.map(({ uri, name }) => ({ uri, name })),
    ...(templates?.resourceTemplates ?? []).map(({ uriTemplate, name }) => ({ uri: uriTemplate, name })),
  ];
}

export async function readResource(client: Client, uri: string, options: RequestOptions): Promise<Content> {
  const { contents } = await client.readResource({ uri }, options);
  return contentOf(contents.map((resource) => ({ type: 'resource', resource })));
}
