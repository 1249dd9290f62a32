import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Chip } from '../harness/protocol/panel-messages';
import { Icon, IconButton } from './controls';
import { listen, post } from './host';

const CHIP_ICONS: Record<Exclude<Chip['kind'], 'image'>, string> = {
  file: 'file',
  dropped: 'file',
  folder: 'folder',
  symbol: 'symbol-method',
  selection: 'selection',
  problems: 'warning',
  diff: 'git-compare',
};

export function Chips({ chips, onRemove }: { chips: Chip[]; onRemove: (chip: Chip) => void }): VNode | null {
  if (chips.length === 0) return null;
  return (
    <ul class="attached" aria-label="Attachments">
      {chips.map((chip) => (
        <li key={chipKey(chip)} title={chip.label}>
          {chip.kind === 'image' ? (
            <ToolImage blob={chip.hash} label={chip.label} request="pasted_image" />
          ) : (
            <Icon name={CHIP_ICONS[chip.kind]} />
          )}
          <span class="attached-name">{lastName(chip.label)}</span>
          <IconButton icon="close" label={`Remove ${chip.label}`} onClick={() => onRemove(chip)} />
        </li>
      ))}
    </ul>
  );
}

/** The attachments and images of a message that was sent. */
export function Sent({ labels, images }: { labels: string[]; images: string[] }): VNode {
  return (
    <ul class="attached sent" aria-label="Sent with this message">
      {images.map((blob, index) => (
        <li key={index} class="picture">
          <ToolImage blob={blob} label="The image that you sent" />
        </li>
      ))}
      {labels.map((label, index) => (
        <li key={`text ${index}`} title={label}>
          <Icon name="attach" />
          <span class="attached-name">{lastName(label)}</span>
        </li>
      ))}
    </ul>
  );
}

function lastName(label: string): string {
  return label.replace(/^.*\/(?=[^ ])/, '');
}

export function chipKey(chip: Chip): string {
  return JSON.stringify(Object.entries(chip).sort());
}

interface ToolImageProps {
  blob: string;
  label?: string;
  request?: 'image' | 'pasted_image';
}

/** An image from the store. It is drawn on a canvas, so the Content Security Policy need not allow any image source. */
export function ToolImage({ blob, label = 'The image that the tool gave', request = 'image' }: ToolImageProps): VNode {
  const canvas = useRef<HTMLCanvasElement>(null);
  const [hasFailed, setFailed] = useState(false);
  useEffect(() => {
    const draw = async (base64: string): Promise<void> => {
      const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
      const image = await createImageBitmap(new Blob([bytes]));
      if (!canvas.current) return;
      Object.assign(canvas.current, { width: image.width, height: image.height });
      canvas.current.getContext('2d')?.drawImage(image, 0, 0);
      image.close();
    };
    const stop = listen((message) => {
      if (message.type !== 'image' || message.blob !== blob) return;
      stop();
      draw(message.base64).catch(() => setFailed(true));
    });
    post({ type: request, blob });
    return stop;
  }, [blob, request]);
  if (hasFailed) return <p>The image cannot be shown.</p>;
  return <canvas ref={canvas} class="tool-image" height={0} role="img" aria-label={label} />;
}
