import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';

const top = join(__dirname, '../..');
const read = (path: string) => readFileSync(join(top, path), 'utf8');

/** The source whose texts VS Code never shows. Of the evals, it only saves a case. */
const NOT_IN_THE_EDITOR =
  /^(cli|acp|library)[/.]|^harness\/analysis\/(replay\/|evals\/(?!cases\/(draft|save)-case))|^harness\/protocol\/settings\.ts/;

/** A literal's text with `X` for each value, and literals that `+` joins as one. Undefined for other code. */
function textOf(node: ts.Node): string | undefined {
  if (ts.isStringLiteralLike(node)) return node.text;
  if (ts.isTemplateExpression(node))
    return [node.head, ...node.templateSpans.map(({ literal }) => literal)].map(({ text }) => text).join('X');
  if (!ts.isBinaryExpression(node) || node.operatorToken.kind !== ts.SyntaxKind.PlusToken) return undefined;
  return (textOf(node.left) ?? 'X') + (textOf(node.right) ?? 'X');
}

/** Every text in the source that the editor could show, less what it drops before it shows one. */
function editorTexts(): { file: string; text: string; isProblem: boolean }[] {
  const files = readdirSync(join(top, 'src'), { recursive: true, encoding: 'utf8' })
    .map((file) => file.replaceAll('\\', '/'))
    .filter((file) => /\.tsx?$/.test(file) && !NOT_IN_THE_EDITOR.test(file));
  return files.flatMap((file) => {
    const found: ReturnType<typeof editorTexts> = [];
    const visit = (node: ts.Node, isProblem: boolean): void => {
      const text = ts.isJsxText(node) ? node.text : textOf(node);
      if (text) found.push({ file, text: text.replace(/ \(in a terminal: [^)]*\)/g, ''), isProblem });
      if (text && ts.isBinaryExpression(node)) return;
      const startsProblem =
        ts.isNewExpression(node) && ts.isIdentifier(node.expression) && node.expression.text === 'Problem';
      ts.forEachChild(node, (child) => visit(child, isProblem || startsProblem));
    };
    visit(ts.createSourceFile(file, read(`src/${file}`), ts.ScriptTarget.Latest), false);
    return found;
  });
}

describe('the texts that the editor can show', () => {
  let texts: ReturnType<typeof editorTexts>;
  before(() => (texts = editorTexts()));
  const where = (isWrong: (each: (typeof texts)[number]) => boolean) =>
    texts.filter(isWrong).map(({ file, text }) => `${file}: ${text}`);

  it('give a command or flag of the CLI only as "(in a terminal: …)"', () => {
    const reference = read('docs/commands.md');
    const names = (pattern: RegExp) => [...reference.matchAll(pattern)].map(([, name]) => name).join('|');
    const advice = new RegExp(
      `\\bbelay (${names(/^### (\S+)/gm)})\\b|(^|[\\s("\`])(${names(/^\| `.*?(--[a-z-]+)/gm)})(?![\\w-])`,
    );
    for (const text of ['Run "belay gc".', 'Pass --trust-project.']) assert.match(text, advice);
    const isProse = (text: string) => /\b[A-Z][a-z]* [a-z"]/.test(text);
    const withoutOtherPrograms = (text: string) => text.replace(/(["`])(git|docker) .*?\1/g, '');
    assert.deepEqual(
      where(({ text }) => isProse(text) && advice.test(withoutOtherPrograms(text))),
      [],
    );
  });

  it('name only commands that the palette has', () => {
    const titles = JSON.parse(read('package.json')).contributes.commands.map(({ title }) => title.replace(/…$/, ''));
    // A title that the code fills in is read as X.
    const named = (text: string) => [...text.matchAll(/["“]Belay: ([^"”…]+)/g)].map(([, title]) => title);
    assert.ok(texts.some(({ text }) => named(text).length > 0));
    assert.deepEqual(
      where(({ text }) => named(text).some((title) => title !== 'X' && !titles.includes(title))),
      [],
    );
  });

  it('speak of a conflict in the words of git', () => {
    assert.deepEqual(
      where(({ text, isProblem }) => isProblem && /displace|take, drop|conflicted hunk/i.test(text)),
      [],
    );
  });
});
