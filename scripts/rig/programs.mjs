import { spawn } from 'node:child_process';
import { accessSync, existsSync, constants as fileConstants } from 'node:fs';
import { createServer } from 'node:net';
import { constants } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';

/** Runs a program to its end and returns its output, or with `show` lets it print. Throws unless it succeeds. */
export function run(program, args, { show = false, ...options } = {}) {
  return new Promise((resolve, reject) => {
    // On Windows, npm and code are batch files, which only a shell can start.
    const shell = /\.cmd$/i.test(program);
    const quote = (word) => (shell ? `"${word}"` : word);
    const stdio = show ? ['ignore', 'inherit', 'inherit'] : ['ignore', 'pipe', 'pipe'];
    const child = spawn(quote(program), args.map(quote), { stdio, shell, ...options });
    let output = '';
    let errors = '';
    child.stdout?.on('data', (chunk) => (output += chunk));
    child.stderr?.on('data', (chunk) => (errors += chunk));
    child.on('error', reject);
    child.on('close', (status, signal) => {
      if (status === 0) return resolve(output.trim());
      const command = [program, ...args].join(' ');
      reject(new Error(`\`${command}\` ended with ${signal ?? `status ${status}`}.\n${errors.slice(-3000)}`.trim()));
    });
  });
}

/** The full path of the first of these programs that is installed. */
export function findProgram(...names) {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', '/sbin'].filter(Boolean);
  const endings = process.platform === 'win32' ? ['.exe', '.cmd'] : [''];
  return names
    .flatMap((name) => folders.flatMap((folder) => endings.map((ending) => join(folder, name + ending))))
    .find(isExecutable);
}

function isExecutable(file) {
  try {
    accessSync(file, fileConstants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export const isRootOnDebian = () => process.getuid?.() === 0 && existsSync('/etc/debian_version');

export function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return error.code === 'EPERM';
  }
}

/** Polls until `check` gives something truthy, and returns that. An error from `check` ends the wait. */
export async function waitFor(what, check, seconds = 90) {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    const found = await check();
    if (found) return found;
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what} after ${seconds} seconds.`);
    await delay(100);
  }
}

export function freePort() {
  return new Promise((resolve, reject) => {
    const server = createServer().on('error', reject);
    server.listen(0, '127.0.0.1', () => {
      const { port } = server.address();
      server.close(() => resolve(port));
    });
  });
}

/**
 * Starts a server in a process group of its own, and waits until its output matches `ready`.
 * The group ends on `stop()`, or else when this process exits. `ended()` waits for that, and gives the last output.
 */
export async function startServer(program, args, { ready, seconds, ...options }) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], detached: true, ...options });
  let output = '';
  let running = true;
  const record = (text) => (output = (output + text).slice(-20_000));
  child.stdout.on('data', record);
  child.stderr.on('data', record);
  const exit = new Promise((resolve) => child.on('exit', resolve).on('error', (error) => resolve(record(error))));
  exit.then(() => (running = false));
  for (const handle of [child, child.stdout, child.stderr]) handle.unref();

  const kill = () => child.pid && isRunning(-child.pid) && process.kill(-child.pid, 'SIGKILL');
  process.once('exit', kill);
  exitOnSignals();
  const ended = async () => {
    child.ref();
    await exit;
    return output;
  };
  const stop = async () => {
    process.off('exit', kill);
    kill();
    await ended();
  };
  try {
    const match = await waitFor(
      program,
      () => {
        if (!running) throw new Error(`${program} ended while starting:\n${output}`);
        return ready.exec(output);
      },
      seconds,
    );
    return { match, stop, ended };
  } catch (error) {
    await stop();
    throw error;
  }
}

const exitForSignal = (signal) => process.exit(128 + constants.signals[signal]);

/** A signal would end the process without running its exit handlers, which are what stops its servers. */
export function exitOnSignals() {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.off(signal, exitForSignal).on(signal, exitForSignal);
}
