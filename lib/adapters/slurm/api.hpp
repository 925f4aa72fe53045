#pragma once

#include "core/owned.hpp"

#include <fmt/core.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>

/// The adapter's source files share these: errors, and the differences between Slurm's releases.
namespace precool::slurm {

using JobTable = Owned<job_info_msg_t, slurm_free_job_info_msg>;

[[noreturn]] inline void fail(std::string_view action) {
    throw std::runtime_error{fmt::format("cannot {}: {}", action, slurm_strerror(errno))};
}

inline std::string text_of(const char* text) { return text != nullptr ? text : ""; }

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
inline slurm_step_id_t job_argument(std::uint32_t id) {
    return {.job_id = id, .step_het_comp = NO_VAL, .step_id = NO_VAL};
}
// libslurm exports this, and asks for it to be used, but no installed header declares it.
extern "C" void slurm_xfree_ptr(void* memory);
using ReservationName = Owned<char, slurm_xfree_ptr>;
#else
using ReservationName = Owned<char, free>;
inline std::uint32_t job_argument(std::uint32_t id) { return id; }
#endif

inline JobTable load_job(std::uint32_t id, std::uint16_t flags, std::string_view action) {
    job_info_msg_t* raw = nullptr;
    if (slurm_load_job(&raw, job_argument(id), flags) != SLURM_SUCCESS) fail(action);
    return JobTable{raw};
}

inline int load_steps(std::uint32_t job, job_step_info_response_msg_t** steps) {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
    slurm_step_id_t all{.job_id = job, .step_het_comp = NO_VAL, .step_id = NO_VAL};
    return slurm_get_job_steps(&all, steps, SHOW_ALL | SHOW_LOCAL);
#else
    return slurm_get_job_steps(0, job, NO_VAL, steps, SHOW_ALL | SHOW_LOCAL);
#endif
}

} // namespace precool::slurm
