import { SANDBOX_ROOT } from '../backend';

/* Each runs beside a session's volumes and a cache's, and gets HOME as $1. Images are only known to have basic tools. */

export const CACHE_FOLDER = '/belay-cache';

/** The other arguments are the project's paths. The marker comes last, and without it the volume is no cache. */
export const SAVE = `cd ${CACHE_FOLDER} || exit
cp -a "$1/." home &
shift
: >paths
number=0
for path; do
  number=$((number + 1))
  cp -a "${SANDBOX_ROOT}/$path" $number && printf '%s\\n' "$path" >>paths || exit
done
wait $! && : >complete`;

/** Files are copied beside their place, under a name that review ignores, and then renamed into it. */
export const RESTORE = `[ -e ${CACHE_FOLDER}/complete ] || exit 0
home=$1
stage=.belay-cache.tmp
discard() { for old; do [ ! -d "$old" ] || [ -L "$old" ] || chmod -R u+w "$old"; rm -rf "$old" || return; done; }
cd ${SANDBOX_ROOT} && discard $stage "$home/$stage" && mkdir $stage || exit
trap 'wait; discard $stage "$home/$stage"' EXIT
cp -a ${CACHE_FOLDER}/home "$home/$stage" &
[ ! -s ${CACHE_FOLDER}/paths ] || cp -a ${CACHE_FOLDER}/[0-9]* $stage || exit
wait $! || exit
for entry in "$home/$stage"/* "$home/$stage"/.[!.]*; do
  [ -e "$entry" ] || [ -L "$entry" ] || continue
  discard "$home/\${entry##*/}" && mv "$entry" "$home/" || exit
done
number=0
while IFS= read -r path; do
  number=$((number + 1))
  target=${SANDBOX_ROOT}/$path
  parent=\${target%/*}
  if [ -e "$target" ] || [ -L "$target" ] || ! mkdir -p "$parent"; then continue; fi
  [ "$(cd -P "$parent" && pwd)" != "$parent" ] || mv $stage/$number "$target" || exit
done <${CACHE_FOLDER}/paths
printf restored`;
