# The ways to ask for a pin other than `run --pin`, and the profile's keys `draft` and `pin`.
load drafts

profiles() {
    echo one >file
    policy <<YAML
mounts: {/p: {source: source, access: write}}
profiles: $1
YAML
}

ctl() { sbxfs ctl "$1" | jq -r "$2"; }
# usage: sees SESSION TEXT   After the host has changed the file.
sees() {
    echo later >file
    equals "$(sbxfs run -s "$1" -- cat /p/file)" "$2"
    echo one >file
}

@test "the mount option, the field of session.open and mcp's flag each pin a draft" {
    profiles '{default: {}}'
    mount.fuse.sbxfs "$SBXFS_POLICY" ../mnt -o session=mounted,pin
    sbxfs ctl '{"op":"session.open","session":"opened","pin":true}'
    sbxfs mcp -s served --pin </dev/null
    sbxfs ctl '{"op":"session.open","session":"live","draft":true}'
    for session in mounted opened served; do sees $session one; done
    sees live later
    echo draft >../mnt/p/file
    equals "$(cat file) $(changes mounted)" "one M file,"

    equals "$(ctl '{"op":"session.open","pin":true,"draft":false}' .error.code)" invalid_request
    sbxfs run -s plain -- true
    equals "$(ctl '{"op":"session.open","session":"plain","pin":true}' .error.code)" session_conflict
}

@test "a profile with pin gives each of its sessions a pinned draft, however that is opened" {
    profiles '{default: {pin: true, exec: true}, live: {draft: true}, direct: {}}'
    as_ordinary_user
    sbxfs() { as_user sbxfs "$@"; }
    sbxfs run -s ran -- true
    as_user mount.fuse.sbxfs "$SBXFS_POLICY" ../mnt -o session=mounted
    sbxfs ctl '{"op":"session.open","session":"opened"}'
    sbxfs mcp -s served </dev/null
    box=$(ctl '{"op":"box.acquire","reuse_key":"k","profile":"default"}' .result.session)
    sbxfs stop
    sbxfs ctl "{\"op\":\"exec\",\"session\":\"$box\",\"argv\":[\"true\"]}"
    for session in ran mounted opened served "$box"; do sees "$session" one; done
    sees live later
    for profile in default live; do
        run -0 sbxfs run --profile $profile -- rm /p/file
        contains "$output" "sbxfs diff "
    done
    as_user mkdir ../fresh
    run -0 as_user mount.fuse.sbxfs "$SBXFS_POLICY" ../fresh
    contains "$output" "the draft is session draft-"
    sbxfs run --profile direct -- rm /p/file
    [[ ! -e file ]]
}

@test "a profile with a draft refuses to open a session that has none" {
    profiles '{default: {}}'
    sbxfs run -s old -- true
    profiles '{default: {draft: true}}'
    run -125 sbxfs run -s old -- rm /p/file
    contains "$output" "without the draft that its profile asks for"
    run -1 sbxfs ctl '{"op":"session.open","session":"new","draft":false}'
    contains "$output" "every session of profile default has a draft"
    equals "$(sbxfs sessions --json | jq -r '.items[].session') $(cat file)" "old one"

    sbxfs run -s learner --learn -- cat /p/file
    contains "$(sbxfs learn learner)" "draft: true"
}
