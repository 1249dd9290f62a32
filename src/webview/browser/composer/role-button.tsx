import type { VNode } from 'preact';
import { DEFAULT_ROLE } from '../../../harness/protocol/sessions';
import { Icon } from '../controls';
import { post } from '../host';

/** A role can take tools away, so it stays in view. The usual agent needs no mention. */
export function RoleButton({ role = DEFAULT_ROLE }: { role?: string }): VNode | null {
  if (role === DEFAULT_ROLE) return null;
  return (
    <button class="model role" title="Choose Role" onClick={() => post({ type: 'action', action: 'choose_role' })}>
      <span>Role: {role}</span>
      <Icon name="chevron-down" />
    </button>
  );
}
