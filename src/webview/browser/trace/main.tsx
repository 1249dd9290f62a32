import '../../jitless';
import '@vscode/codicons/dist/codicon.css';
import '../../../../media/panel.css';
import '../../../../media/timeline.css';
import '../../../../media/trace.css';
import '../hidden-text';
import { render } from 'preact';
import { TracePage } from './page';

render(<TracePage />, document.body);
