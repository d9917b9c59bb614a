# Written by envbuild, format 1. Source this file; do not edit it.
# What activation changed is kept in exported _ENVBUILD_ variables, as deactivate.sh describes.

# Removes an entry from _envbuild_value.
function _envbuild_remove -a separator entry
    set -l pieces (string split -m1 -- "$separator$entry$separator" "$separator$_envbuild_value$separator")
    while set -q pieces[2]
        set pieces (string split -m1 -- "$separator$entry$separator" "$pieces[1]$separator$pieces[2]")
    end
    set pieces (string split -m1 -- $separator $pieces[1])
    set pieces (string split -r -m1 -- $separator $pieces[2])
    set -g _envbuild_value "$pieces[1]"
end

function _envbuild_undo -a _envbuild_name
    set -g _envbuild_value "$$_envbuild_name"
    set -l _envbuild_count 1
    while set -q _ENVBUILD_ADD{$_envbuild_count}_$_envbuild_name
        set -l _envbuild_added _ENVBUILD_ADD{$_envbuild_count}_$_envbuild_name
        set -l _envbuild_separator ' '
        string match -q -- ':*' "$$_envbuild_added"; and set _envbuild_separator :
        set -l _envbuild_pieces (string split -m1 -- $_envbuild_separator "$$_envbuild_added")
        _envbuild_remove $_envbuild_separator $_envbuild_pieces[2]
        set -eg $_envbuild_added
        set _envbuild_count (math $_envbuild_count + 1)
    end
    set -l _envbuild_old _ENVBUILD_OLD_$_envbuild_name
    set -l _envbuild_new _ENVBUILD_NEW_$_envbuild_name
    set -l _envbuild_private _ENVBUILD_PRIVATE_$_envbuild_name
    if test "x$$_envbuild_name" != "x$$_envbuild_new"
        set -q $_envbuild_name; and set -gx $_envbuild_name $_envbuild_value
    else if not set -q $_envbuild_old
        set -eg $_envbuild_name
    else if set -q $_envbuild_private
        set -gu $_envbuild_name "$$_envbuild_old"
    else
        set -gx $_envbuild_name "$$_envbuild_old"
    end
    set -eg $_envbuild_old
    set -eg $_envbuild_new
    set -eg $_envbuild_private
end

for _envbuild_word in (string split -n ' ' -- "$_ENVBUILD_CHANGED")
    _envbuild_undo $_envbuild_word
end
set -eg _ENVBUILD_CHANGED


set -e _envbuild_library
set -e _envbuild_value
set -e _envbuild_word
functions -e _envbuild_remove _envbuild_undo
true
# checksum: acd3fc939acb86924e0de3f69cc38b82
