#include "ipc/mount_options.h"

#include <string.h>
#include <sys/mount.h>

#include "unit/unit.h"

static struct mount_options options;
static struct error err;

static void parse(const char *text)
{
    ck_assert_msg(mount_options_parse(&options, text, false, &err) == 0, "%s", err.message);
}

static void forget(void)
{
    mount_options_free(&options);
}

START_TEST(each_option_of_ours_is_read)
{
    parse("session=old,session=s,profile=p,allow=/a:/b=read,allow=/c,draft,state=\"/x,y\"");
    ck_assert_str_eq(options.session, "s");
    ck_assert_str_eq(options.profile, "p");
    ck_assert_str_eq(options.state, "/x,y");
    ck_assert(options.draft && options.narrowed && !options.allow_other);
    ck_assert_uint_eq(options.allow.count, 3);
    ck_assert_str_eq(options.allow.items[1].path, "/b");
    ck_assert_int_eq(options.allow.items[1].access, ACCESS_READ);
}
END_TEST

START_TEST(a_pin_brings_a_draft)
{
    parse("pin,nogit");
    ck_assert(options.pin && options.draft && options.no_git);
}
END_TEST

START_TEST(an_empty_allowlist_narrows_to_nothing)
{
    parse("allow=");
    ck_assert(options.narrowed && options.allow.count == 0);
}
END_TEST

START_TEST(the_last_of_opposite_flags_wins)
{
    parse("ro,noexec,noatime,rw,relatime");
    ck_assert_uint_eq(options.flags, MS_NOEXEC | MS_RELATIME);
}
END_TEST

START_TEST(options_meant_for_others_change_nothing)
{
    parse(",defaults,,nofail,_netdev,user,user=ann,noauto,helper=x,x-systemd.automount,"
          "X-mount.mkdir=0700,comment=\"a,b\",dev,suid,user_id=0,");
    ck_assert(!options.flags && !options.session && !options.narrowed && !options.allow_other);
}
END_TEST

static const char *const faults[][2] = {
    {"sesion=a", "did you mean \"session\"?"},
    {"Draft", "did you mean \"draft\"?"},
    {"allow=/a,/b", "join the paths"},
    {"allow", "needs a value"},
    {"allow=a", "starts with /"},
    {"draft=no", "takes no value"},
    {"session=", "a session's name"},
    {"profile=../x", "a profile's name"},
    {"state=", "needs a value"},
    {"state=\"/x", "not closed"},
    {"=x", "unknown option"},
};

START_TEST(a_fault_is_named)
{
    ck_assert_int_eq(mount_options_parse(&options, faults[_i][0], false, &err), -EINVAL);
    ck_assert_msg(strstr(err.message, faults[_i][1]), "%s", err.message);
}
END_TEST

START_TEST(sloppiness_covers_unknown_names_but_not_bad_values)
{
    ck_assert_int_eq(mount_options_parse(&options, "wsize=1,ro", true, &err), 0);
    ck_assert_uint_eq(options.flags, MS_RDONLY);
    ck_assert_int_eq(mount_options_parse(&options, "allow=a", true, &err), -EINVAL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, forget);
    tcase_add_test(tests, each_option_of_ours_is_read);
    tcase_add_test(tests, a_pin_brings_a_draft);
    tcase_add_test(tests, an_empty_allowlist_narrows_to_nothing);
    tcase_add_test(tests, the_last_of_opposite_flags_wins);
    tcase_add_test(tests, options_meant_for_others_change_nothing);
    tcase_add_loop_test(tests, a_fault_is_named, 0, ARRAY_SIZE(faults));
    tcase_add_test(tests, sloppiness_covers_unknown_names_but_not_bad_values);
}
