export const PART_LABEL = 'belay.part';
export const SESSION_LABEL = 'belay.session';
export const STORE_LABEL = 'belay.store';

/** The values of `PART_LABEL`, by which the network policies choose their pods. */
export const SANDBOX = 'sandbox';
export const LISTENER = 'listener';

/** The listener's ports. A sandbox's policy lets it reach the first alone, which shows that the way there works. */
export const OPEN_PORT = 7001;
export const BARRED_PORT = 7002;

/** The variable that gives the gate its node's address. */
export const NODE_ADDRESS = 'BELAY_NODE_ADDRESS';

/** The gate's exit status for a pod that has a network. */
export const NOT_CUT_OFF = 42;
