load common

@test "an unknown command is a usage error" {
    run -2 sbxfs nonsense
    contains "$output" 'unknown command "nonsense"'
}
