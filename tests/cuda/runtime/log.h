// The log of what a process asks of CUDA. README.md lists its events.
#pragma once

#include <string>
#include <string_view>

namespace stand_in {

void log(std::string_view event, std::string_view detail = "");

// Writes to stderr, because the program under test may swallow the error that goes with it.
void complain(const std::string& message);

// While one lives, this thread's calls are the stand-in's own, and stay out of the log.
class Unlogged {
 public:
  Unlogged();
  Unlogged(const Unlogged&) = delete;
  ~Unlogged();
};

}  // namespace stand_in
