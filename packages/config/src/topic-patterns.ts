import { InvalidValue } from './problems.js';
import { splitList, type ValueType } from './value-types.js';

type TopicMatcher = Readonly<{ topics: string[]; includesTopic: (name: string) => boolean }>;

export const TOPIC_NAME = /^[\w.-]+$/;
const COMMA_OUTSIDE_BRACES = /,(?!\d*\})/;

export const topicPatterns: ValueType<TopicMatcher> = {
  expects: 'a list of topic names and regular expressions',
  backslashes: true,
  acceptsEmpty: true,
  parse(text) {
    const topics = splitList(text, COMMA_OUTSIDE_BRACES);
    const names = new Set(topics.filter((topic) => TOPIC_NAME.test(topic)));
    const patterns = topics.filter((topic) => !names.has(topic)).map(compile);
    return {
      topics,
      includesTopic: (name) =>
        names.has(name) || (!name.startsWith('__') && patterns.some((pattern) => pattern.test(name))),
    };
  },
};

function compile(pattern: string): RegExp {
  if (/[\s;"'/]|[^!-~]/.test(pattern)) {
    throw new InvalidValue('holds a character that no topic name has: separate topics with commas alone');
  }
  // As a regular expression, `orders-*` is valid and matches nothing that its author meant.
  if (/(?:^|(?<!\\)[\w-]|\\\.)\*/.test(pattern)) {
    throw new InvalidValue('takes regular expressions, not shell patterns: write .* in place of *');
  }
  try {
    return new RegExp(`^(?:${new RegExp(pattern).source})$`);
  } catch {
    throw new InvalidValue(`${pattern} is neither a topic name nor a regular expression`);
  }
}
