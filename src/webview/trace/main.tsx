import '../../base/jitless';
import '../hidden-text';
import { render } from 'preact';
import { TracePage } from './page';
import '@vscode/codicons/dist/codicon.css';
import '../../../media/panel.css';
import '../../../media/timeline.css';
import '../../../media/trace.css';

render(<TracePage />, document.body);
