# Shared by the scripts here. Sourcing it moves to the root of the checkout.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

fail() {
    echo "error: $*" >&2
    exit 1
}

# Prints a command, then runs it.
show() {
    echo "+ $*" >&2
    "$@"
}

# Runs a command with the simulator as its CUDA driver, which linking the feature `cuda` needs.
sim() {
    show cargo xtask sim -- "$@"
}

# The README's first code block in a language.
readme_block() {
    awk -v fence='```'"$1" '$0 == fence { inside = 1; next } inside && /^```/ { exit } inside' README.md |
        grep '' || fail "README.md has no $1 block"
}

readme_command() {
    readme_block sh | sed -n '1 { s/ *#.*//; p }'
}

# Makes a repository of the working tree in a new folder, so that uncommitted changes are checked too.
commit_working_tree() {
    local git=(git -C "$1" -c user.name=ci -c user.email=ci@example.invalid -c commit.gpgsign=false)
    mkdir "$1"
    git ls-files -z --cached --others --exclude-standard |
        tar -c --null --ignore-failed-read --files-from - | tar -x -C "$1"
    "${git[@]}" init --quiet
    "${git[@]}" add --all
    "${git[@]}" commit --quiet --message 'The working tree'
}

# Installs those Debian packages that are missing.
need() {
    local package missing=() sudo=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    show "${sudo[@]}" apt-get update -qq
    show "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}
