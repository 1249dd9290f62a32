import { readFileSync } from 'node:fs';
import { version } from '../../../../package.json';
import { hashBytes, settledStamp, type Stamp } from '../../../base/files/entry';
import { replaceFile } from '../../../base/files/write-file';
import { providerKeys } from '../secrets/provider-keys';

type Row = [path: string, signature: string, hash: string, withheld?: string];

interface ListedFile {
  path: string;
  stamp: Stamp;
  isTracked: boolean;
}

/** A file's blob, or why it has none. */
type Outcome = { hash: string } | { withheld: string };

/** Which blob each file of a folder held when it was last read, or that it held a secret. Losing it costs only time. */
export class StatCache {
  private readonly known: Map<string, Row>;
  private readonly current: Row[] = [];
  private readonly openedAt = Date.now();
  private learned = false;
  /** With other rules or other keys, a file may be judged otherwise. */
  private readonly detector = hashBytes([version, ...providerKeys().sort()].join(' ')).slice(0, 8);

  constructor(private readonly file: string) {
    this.known = new Map(readRows(file).map((row) => [row[0], row]));
  }

  recall(file: ListedFile): Outcome | undefined {
    const row = this.known.get(file.path);
    if (row?.[1] !== this.signatureOf(file)) return undefined;
    this.current.push(row);
    return row[3] === undefined ? { hash: row[2] } : { withheld: row[3] };
  }

  learn(file: ListedFile, outcome: Outcome): void {
    if (!settledStamp(file.stamp, this.openedAt)) return;
    const signature = this.signatureOf(file);
    this.current.push(
      'hash' in outcome ? [file.path, signature, outcome.hash] : [file.path, signature, '', outcome.withheld],
    );
    this.learned = true;
  }

  /** Keeps the rows that were used or learned since opening. */
  save(): void {
    if (this.learned) replaceFile(this.file, JSON.stringify(this.current));
  }

  private signatureOf({ stamp: { size, mtimeMs, ctimeMs, ino }, isTracked }: ListedFile): string {
    return `${size} ${mtimeMs} ${ctimeMs} ${ino} ${Number(isTracked)} ${this.detector}`;
  }
}

function readRows(file: string): Row[] {
  try {
    const rows: unknown = JSON.parse(readFileSync(file, 'utf8'));
    return Array.isArray(rows) ? rows.filter(isRow) : [];
  } catch {
    return [];
  }
}

function isRow(row: unknown): row is Row {
  if (!Array.isArray(row) || typeof row[2] !== 'string') return false;
  return row.length === 3 ? /^[0-9a-f]{64}$/.test(row[2]) : typeof row[3] === 'string';
}
