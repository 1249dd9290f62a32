/** A part of the system text. `origin` tells the user where it comes from, such as `AGENTS.md`. */
export interface Instruction {
  origin: string;
  text: string;
}

export const INSTRUCTION_SEPARATOR = '\n\n';
