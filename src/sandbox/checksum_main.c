/* sbxfs-checksum ALGORITHM: writes the raw digest of stdin to stdout. See checksum.h. */
#include <openssl/evp.h>

#include "base/error.h"
#include "base/file.h"

enum {
    INPUT_MAX = 1 << 30
};

int main(int argc, char **argv)
{
    if (argc != 2) {
        report("sbxfs-checksum is started by sbxfs run, not by hand");
        return 2;
    }
    autobuffer struct buffer input = {0};
    unsigned char digest[EVP_MAX_MD_SIZE];
    size_t size;
    return file_read_all(STDIN_FILENO, INPUT_MAX, &input) < 0 ||
           !EVP_Q_digest(NULL, argv[1], NULL, input.data, input.length, digest, &size) ||
           file_write_all(STDOUT_FILENO, digest, size) < 0;
}
