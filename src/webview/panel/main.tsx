import '../../base/jitless';
import '../hidden-text';
import { render } from 'preact';
import { ignoreRepeatedPresses } from '../controls';
import { App } from './app';
import '@vscode/codicons/dist/codicon.css';
import '../../../media/panel.css';
import '../../../media/transcript.css';
import '../../../media/code.css';
import '../../../media/dock.css';
import '../../../media/composer.css';
import '../../../media/modes.css';
import '../../../media/checks.css';
import '../../../media/setup.css';
import '../../../media/tasks.css';

ignoreRepeatedPresses();
render(<App />, document.body);
