import { XMLParser } from 'fast-xml-parser';

const REPEATED = new Set(['Contents', 'Blob']);

const parser = new XMLParser({
  // Keys are text: `007` is no number, and a space at the end counts.
  parseTagValue: false,
  trimValues: false,
  htmlEntities: true, // For numeric references such as `&#39;`.
  isArray: (name) => REPEATED.has(name),
});

/** The content of the root element. A document with another root is not the reply that was asked for. */
export function readXml<Content>(text: string, root: string): Content {
  const content = parser.parse(text)[root];
  if (content === undefined) throw new SyntaxError();
  return content;
}
