function _envbuild_change -a _envbuild_action _envbuild_name _envbuild_entry
    set -g _envbuild_value "$$_envbuild_name"
    switch $_envbuild_action
        case put
            set -gx $_envbuild_name $_envbuild_entry
            return
        case drop
            set -eg $_envbuild_name
            return
        case unset
            set -q $_envbuild_name; or return
        case set
            set _envbuild_value $_envbuild_entry
        case default
            test -n "$_envbuild_value"; and return
            set _envbuild_value $_envbuild_entry
        case '*'
            test -z "$_envbuild_entry"; and return
            set -l _envbuild_separator :
            test $_envbuild_action = flags; and set _envbuild_separator ' '
            _envbuild_remove $_envbuild_separator $_envbuild_entry
            if test "x$_envbuild_value" = "x$$_envbuild_name"
                set -l _envbuild_count 1
                while set -q _ENVBUILD_ADD{$_envbuild_count}_$_envbuild_name
                    set _envbuild_count (math $_envbuild_count + 1)
                end
                set -gx _ENVBUILD_ADD{$_envbuild_count}_$_envbuild_name "$_envbuild_separator$_envbuild_entry"
            else if test $_envbuild_action = append
                return
            end
            test -z "$_envbuild_value"; and set _envbuild_separator ''
            if test $_envbuild_action = append
                set _envbuild_value "$_envbuild_value$_envbuild_separator$_envbuild_entry"
            else
                set _envbuild_value "$_envbuild_entry$_envbuild_separator$_envbuild_value"
            end
    end
    set -l _envbuild_names (string split -n ' ' -- "$_ENVBUILD_CHANGED")
    if not contains $_envbuild_name $_envbuild_names
        set -gx _ENVBUILD_CHANGED (string join ' ' $_envbuild_names $_envbuild_name)
        if set -q $_envbuild_name
            set -gx _ENVBUILD_OLD_$_envbuild_name "$$_envbuild_name"
            set -qx $_envbuild_name; or set -gx _ENVBUILD_PRIVATE_$_envbuild_name 1
        end
    end
    if test $_envbuild_action = unset
        set -eg $_envbuild_name
    else
        set -gx $_envbuild_name $_envbuild_value
    end
    set -gx _ENVBUILD_NEW_$_envbuild_name "$$_envbuild_name"
end
