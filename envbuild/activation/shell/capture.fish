# Runs a command of the bash library, and takes the steps that it prints.
function _envbuild_capture -a _envbuild_command
    set -l _envbuild_bash (command -s /bin/bash bash)
    if not set -q _envbuild_bash[1]
        echo "envbuild: there is no bash, so packages' and oneAPI's own scripts are left out" >&2
        return
    end
    set -l _envbuild_lines ($_envbuild_bash[1] --norc -p -c "$_envbuild_library$_envbuild_command")
    while set -q _envbuild_lines[2]
        set -l _envbuild_pieces (string sub -s 2 -- $_envbuild_lines[1] | string split @NEWLINE@)
        set -l _envbuild_text $_envbuild_pieces[1]
        for _envbuild_word in $_envbuild_pieces[2..]
            set _envbuild_text "$_envbuild_text"\n"$_envbuild_word"
        end
        _envbuild_change (string split ' ' $_envbuild_lines[2]) "$_envbuild_text"
        set -e _envbuild_lines[1..2]
    end
end
