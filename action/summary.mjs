const MAX_BLOCK_CHARACTERS = 10_000;
const HEADINGS = {
  done: 'Belay is done',
  limit: 'Belay reached a limit',
  checks_failed: 'Belay ended with checks that fail or could not run',
  stopped: 'Belay was stopped',
  failed: 'Belay failed',
};

/** Markdown in which all that a model, a file or a command said is code: no link, image, HTML or mention works. */
export function summaryOf({ status, error, events = [], files = [], usd }) {
  const last = (type) => events.findLast((event) => event.type === type);
  const { problem } = last('turn_ended') ?? {};
  const { content = [], continues = '' } = last('reply') ?? {};
  const reply = continues + content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n');
  const checks = events.findLast(({ type, scope }) => type === 'checked' && scope === 'proposal')?.results ?? [];
  const steps = events.filter(({ type }) => type === 'reply').length;
  const cost = usd === undefined ? 'unknown' : `$${usd.toFixed(4)}`;
  const sections = [
    ['Cause', [problem?.message, error]],
    ['Last reply', [reply]],
    ['Flagged: read these before you apply the patch', files.map(({ path, flag }) => flag && `${path}: ${flag}`)],
    ['Changes', files.map((file) => `${file.status} ${file.path} +${file.linesAdded} -${file.linesRemoved}`)],
    [
      'Checks',
      checks.map(
        ({ name, outcome, age }) => `${name}: ${outcome.replace('_', ' ')}${age === 'old' ? ', as before' : ''}`,
      ),
    ],
  ];
  const blocks = sections.flatMap(([title, lines]) => {
    const text = lines.filter(Boolean).join('\n').trim();
    return text ? [`### ${title}`, fenced(text)] : [];
  });
  const figures = events.length > 0 ? [`Files changed: ${files.length}. Steps: ${steps}. Cost: ${cost}.`] : [];
  return `${[`## ${HEADINGS[status]}`, ...figures, ...blocks].join('\n\n')}\n`;
}

function fenced(whole) {
  const text = whole.length > MAX_BLOCK_CHARACTERS ? `${whole.slice(0, MAX_BLOCK_CHARACTERS)}\n[cut]` : whole;
  const fence = '`'.repeat(Math.max(2, ...(text.match(/`+/g) ?? []).map((run) => run.length)) + 1);
  return `${fence}text\n${text}\n${fence}`;
}
