import type { Files } from '../support/folders';

export interface Task {
  name: string;
  prompt: string;
  files: Files;
  /** The files that must differ afterwards, with their text. White space at the end does not count. */
  changes: Record<string, string>;
  /** What the last reply must say. The prompt does not hold it, so only a tool call can find it. */
  answer?: RegExp;
}

export const TASKS: Task[] = [
  {
    name: 'create',
    prompt: 'Write a file named greeting.txt with the content: good morning',
    files: { 'README.md': '# Greetings\n' },
    changes: { 'greeting.txt': 'good morning' },
  },
  {
    name: 'edit',
    prompt: 'In the file settings.ini, replace "retries = 3" with "retries = 5".',
    files: { 'settings.ini': '[client]\nretries = 3\ntimeout = 30\n' },
    changes: { 'settings.ini': '[client]\nretries = 5\ntimeout = 30' },
  },
  {
    name: 'run',
    prompt: 'Run the shell command "node total.js" and tell me the number that it prints.',
    files: { 'total.js': 'console.log(`The total is ${61 * 79}`);\n' },
    changes: {},
    answer: /\b4,?819\b/,
  },
];
