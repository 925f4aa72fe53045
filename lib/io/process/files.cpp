#include "io/process/files.hpp"

#include "io/process/descriptor.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace precool {

std::string read_file(const std::filesystem::path& file, std::size_t largest) {
    const Descriptor in{open(file.c_str(), O_RDONLY | O_CLOEXEC)};
    std::string text;
    std::array<char, 16'384> block{};
    while (text.size() <= largest) {
        const ssize_t size = in.fd < 0 ? -1 : read(in.fd, block.data(), block.size());
        if (size < 0) throw std::system_error{errno, std::generic_category(), "it cannot be read"};
        if (size == 0) return text;
        text.append(block.data(), size);
    }
    throw std::runtime_error{"it is too large"};
}

void replace_file(const std::filesystem::path& file, std::string_view text, mode_t mode, Outlasts outlasts) {
    const auto check = [&](bool has_worked) {
        if (has_worked) return;
        const int error = errno;
        throw std::system_error{error, std::generic_category(), "cannot write " + file.string()};
    };
    const std::string draft = file.string() + ".new";
    const Descriptor out{open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode)};
    check(out.fd >= 0);
    errno = ENOSPC; // A short write sets no error of its own.
    check(write(out.fd, text.data(), text.size()) == std::ssize(text));
    check(outlasts == Outlasts::crash || fsync(out.fd) == 0);
    check(std::rename(draft.c_str(), file.c_str()) == 0);
    if (outlasts == Outlasts::crash) return;
    // The new name is on the disk only once its folder is. Some file systems cannot flush a folder, which is no
    // failure.
    const Descriptor folder{open(std::filesystem::absolute(file).parent_path().c_str(), O_RDONLY | O_CLOEXEC)};
    if (folder.fd >= 0) fsync(folder.fd);
}

std::string set_aside(const std::filesystem::path& file) {
    std::string aside = file.string() + ".unread";
    std::error_code ignored; // If it cannot be moved, it cannot be overwritten either.
    std::filesystem::rename(file, aside, ignored);
    return aside;
}

std::optional<std::string> exposure_of(const std::filesystem::path& secret) {
    using std::filesystem::perms;
    if ((status(secret).permissions() & (perms::others_read | perms::others_write)) == perms::none) return std::nullopt;
    return fmt::format("{0} is open to every user; run chmod o-rwx {0}", secret.native());
}

} // namespace precool
