# The supplementary groups of a profile's user.
load common

teardown() {
    umount /etc/nsswitch.conf
    common_teardown
}

# A name service that, like NIS, has no answer unless it can open a network socket. It puts each
# user in the group whose number is in $T/group.
use_network_name_service() {
    cc -shared -fPIC -DGROUP="\"$T/group\"" -o "$T/libnss_far.so.2" -x c - <<'C'
#include <nss.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum nss_status _nss_far_initgroups_dyn(const char *user, gid_t own, long *used, long *size,
                                        gid_t **groups, long limit, int *error)
{
    FILE *file = close(socket(AF_INET, SOCK_DGRAM, 0)) == 0 ? fopen(GROUP, "re") : NULL;
    if (!file)
        return NSS_STATUS_UNAVAIL;
    *used += *used < *size && fscanf(file, "%u", *groups + *used) == 1;
    fclose(file);
    return NSS_STATUS_SUCCESS;
}
C
    printf '%s\n' 'passwd: files' 'group: files' 'initgroups: far' >"$T/nsswitch.conf"
    mount --bind "$T/nsswitch.conf" /etc/nsswitch.conf
    export LD_LIBRARY_PATH=$T${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

@test "a profile's user has the groups that only a network name service gives" {
    use_network_name_service
    mkdir src
    for group in 4711 4712; do
        echo "for $group" >src/$group
        chown root:$group src/$group
        chmod 640 src/$group
    done
    use_user() {
        policy <<<"{mounts: {/w: {source: ./src}}, profiles: {guest: {user: $1}}}"
    }
    reads_only() {
        equals "$(sbxfs run -q -s guest -- cat "/w/$1")" "for $1"
        run -1 sbxfs run -q -s guest -- cat "/w/$2"
        contains "$output" "Permission denied"
    }
    echo 4711 >"$T/group"
    use_user nobody
    reads_only 4711 4712

    # A reload can give a session that is open already another user.
    echo 4712 >"$T/group"
    use_user daemon
    reads_only 4712 4711
}
