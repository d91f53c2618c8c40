#!/usr/bin/env bash
# Runs mlagents-learn with the given arguments, on the build in $BUILD_DIR or else on the stand-in player.
# CAMERAS=1 renders on a virtual screen. With `tensorboard` or `mlagents-transfer` first, runs that instead.
set -euo pipefail
shopt -s nullglob

fail() {
    echo "error: $*" >&2
    exit 2
}

case "${1:-}" in
    tensorboard | mlagents-transfer) exec "$@" ;;
esac

build_dir=${BUILD_DIR:-/build}
results_dir=${RESULTS_DIR:-/results}
[[ -d $results_dir && -w $results_dir ]] ||
    fail "$results_dir is not writable for user $(id -u). Create the results folder before the first run, and set HOST_UID to its owner."

builds=("$build_dir"/*.x86_64)
contents=("$build_dir"/*)
if ((${#builds[@]} == 1)); then
    player=${builds[0]}
    [[ -x $player ]] || fail "$player is not executable. Run chmod +x on it."
elif ((${#contents[@]} == 0)); then
    echo "No Unity build is mounted at $build_dir, so the stand-in player runs."
    player=$(command -v mlagents-transfer-player)
else
    fail "$build_dir must hold one Linux build (NAME.x86_64), but holds ${#builds[@]}."
fi

options=(--env "$player" --results-dir "$results_dir")
case "${CAMERAS:-0}" in
    0) options+=(--no-graphics) ;;
    1)
        # Not xvfb-run, which would stand between `docker stop` and the trainer.
        read -r -t 30 screen < <(Xvfb -displayfd 1 -screen 0 640x480x24 -nolisten tcp) || fail "Xvfb did not start."
        export DISPLAY=":$screen"
        ;;
    *) fail "CAMERAS must be 0 or 1, not $CAMERAS." ;;
esac

exec mlagents-learn "${options[@]}" "$@"
