/** One system's sandbox: gives the command that starts the guest inside it. */
export type Confinement = (exposed: Exposure, copy: Copy) => Promise<Launch>;

/** What of this machine the sandbox may read, besides the system's folders. */
export interface Exposure {
  /** The program that runs the guest. */
  runtime: string;
  /** Files and folders: the runtime's parts, and the user's tool folders. */
  readable: string[];
  /** Each stays unreadable even if it lies in a system folder. */
  hidden: string[];
  /** The guest's whole environment, less the variables that name its own folders. */
  env: Record<string, string>;
}

/** A session's places in the store. The sandbox can write in the last four only. */
export interface Copy {
  id: string;
  folder: string;
  guest: string;
  workspace: string;
  home: string;
  tmp: string;
  output: string;
}

export interface Launch {
  program: string;
  args: string[];
  env: Record<string, string>;
  /** The program writes `{"child-pid": N}` to descriptor 3, and all in the sandbox ends with that process. */
  reportsInit: boolean;
}
