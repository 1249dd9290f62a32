import type { EventLog } from '../store/event-log';
import type { Plan } from './plan';

/** Tells the model, once, what the project asks for and does not get, so that it does not take the errors for bugs. */
export function noteWhatIsMissing(log: EventLog, wanted: Plan, agreed: Plan): void {
  const hasRun = log.all.some((event) => event.type === 'setup_started' && event.command === wanted.setup);
  const lacks = (opening: string, of: (plan: Plan) => string[], why = 'the user has not agreed to them'): string => {
    const names = of(wanted).filter((name) => !of(agreed).includes(name));
    return names.length > 0 ? `${opening}, since ${why}: ${names.join(', ')}.` : '';
  };
  const needsEngine = agreed.image.local && 'this sandbox runs without Docker';
  const texts = [
    needsEngine &&
      wanted.origin &&
      !wanted.origin.guessed &&
      `The project's image is not used, since ${needsEngine}. You have the tools of the user's machine.`,
    wanted.setup !== agreed.setup &&
      !hasRun &&
      `The project's dependencies are not installed: the user has not agreed to run setup (${wanted.setup}).`,
    lacks('These system packages are not installed', ({ packages }) => packages, needsEngine),
    lacks("These services of the project's do not run", ({ services }) => Object.keys(services), needsEngine),
    lacks('These files are not in the copy', ({ include }) => include),
    lacks('These variables are not set', ({ variables }) => Object.keys(variables)),
    lacks("These ports do not lead to the user's machine", ({ forward }) => forward.map(String)),
  ];
  for (const text of texts) {
    if (text && !log.branch.some((event) => event.type === 'note' && event.text === text))
      log.append({ type: 'note', source: 'setup', text });
  }
}
