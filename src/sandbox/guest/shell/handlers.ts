import { GuestError } from '../../sandbox';
import type { ShellRequests } from '../../shell';
import type { Handlers } from '../serve';
import { PipedProgram } from './piped-program';
import type { Shell } from './shell';
import { UserTerminal } from './user-terminal';

/** The guest's side of jobs, terminals and piped programs. */
export function shellHandlers(shell: Shell, root: () => string, folder: string): Pick<Handlers, keyof ShellRequests> {
  const terminals = new Map<number, UserTerminal>();
  const programs = new Map<number, PipedProgram>();
  let lastTerminal = 0;
  let lastProgram = 0;

  return {
    listJobs: () => ({ value: [...shell.jobs.values()].map((job) => job.describe()) }),
    async readJob(request, { signal }) {
      const job = shell.jobs.get(request.id);
      if (!job) throw new GuestError('NO_JOB', 'There is no such job. Call jobs with no id to list them.');
      return { value: await job.read(request, signal) };
    },
    async spawn(program) {
      const id = ++lastProgram;
      programs.set(id, await PipedProgram.start(program, root(), folder));
      return { value: id };
    },
    async readProgram({ id }) {
      const program = programs.get(id);
      const bytes = await program?.read();
      if (bytes) return { value: null, body: [bytes] };
      programs.delete(id);
      return { value: await program?.close() };
    },
    async controlProgram({ id, close }, { body }) {
      if (close) await programs.get(id)?.close();
      else programs.get(id)?.write(body);
      return {};
    },
    async openTerminal(size) {
      const id = ++lastTerminal;
      terminals.set(id, await UserTerminal.open(root(), folder, size));
      return { value: id };
    },
    async readTerminal({ id }) {
      const terminal = terminals.get(id);
      const bytes = await terminal?.read();
      if (bytes) return { value: true, body: [bytes] };
      terminals.delete(id);
      await terminal?.close();
      return { value: false };
    },
    async controlTerminal({ id, size, close }, { body }) {
      const terminal = terminals.get(id);
      if (size) terminal?.resize(size);
      if (body.length > 0) terminal?.write(body);
      if (close) await terminal?.close();
      return {};
    },
  };
}
