import * as vscode from 'vscode';
import { addIncluded } from '../../harness/environment/include';
import { defaultHome } from '../../harness/store/home';
import { plain } from '../report';

export async function include(root: string, path: string): Promise<void> {
  const done = await addIncluded({ home: defaultHome(process.env), root }, [path]);
  void vscode.window.showInformationMessage(plain(done));
}
