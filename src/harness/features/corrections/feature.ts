import type { Feature } from '../../agent/feature';

/** Drafts a rule from a change that the user rejected or corrected. */
export const correctionsFeature: Feature = {
  open: (session) => ({
    commands: {
      remember: (command) =>
        session.control.betweenTurns(async (signal) => (await import('./remember')).remember(session, command, signal)),
    },
  }),
};
