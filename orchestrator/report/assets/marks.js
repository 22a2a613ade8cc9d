// The places in an entry's diffs that an address is about: a pattern's occurrences, one line, or words searched for.
// A mark has a diff, and the indexes of its lines there. It has no lines if it is about the file as a whole.

function linesWhere(diff, test) {
  return diff.lines.flatMap((line, index) => (test(line) ? [index] : []));
}

const linesWithWords = (diff, words) => linesWhere(diff, (line) => !isRemark(line) && words.test(lineText(line)));

function occurrenceMarks(entry, pattern) {
  return entry.diffs.flatMap((diff) => {
    const found = (pattern.occurrences.get(entry.item) ?? []).filter(({ path }) => path === diff.path);
    const indexes = new Map(found.length ? diff.lines.map(([sign, line], index) => [sign + line, index]) : []);
    const between = (sign, start, end) =>
      Array.from({ length: end - start }, (_, n) => indexes.get(sign + (start + n + 1)));
    const marks = found.map(({ hunk: [start, end, newStart, newEnd] }) => {
      const lines = [...between("-", start, end), ...between("+", newStart, newEnd)];
      return { diff, lines: lines.filter((index) => index !== undefined).sort((one, two) => one - two) };
    });
    return marks.sort((one, two) => (one.lines[0] ?? -1) - (two.lines[0] ?? -1));
  });
}

// An old line and the line that it became count as one place.
function wordMarks(diff, words) {
  const marks = [];
  for (const index of linesWithWords(diff, words)) {
    const isPair = marks.at(-1)?.lines.at(-1) === index - 1 && diff.lines[index - 1][0] + diff.lines[index][0] === "-+";
    if (isPair) marks.at(-1).lines.push(index);
    else marks.push({ diff, lines: [index] });
  }
  return marks;
}

// In an address, a removed line has its old number after a minus.
const lineKey = ([sign, line]) => (sign === "-" ? `-${line}` : String(line));

function marker(address) {
  const [pattern, words, line] = [patternOf(address), wordsOf(address), address.get("line")];
  if (pattern) return (entry) => occurrenceMarks(entry, pattern);
  if (words) return (entry) => fileDiffs(entry).flatMap((diff) => wordMarks(diff, words));
  if (!line) return () => [];
  return (entry) =>
    entry.diffs
      .filter((diff) => diff.path === address.get("file"))
      .flatMap((diff) => linesWhere(diff, (each) => lineKey(each) === line).map((index) => ({ diff, lines: [index] })));
}
