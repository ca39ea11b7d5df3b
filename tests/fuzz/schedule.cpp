// A schedule that is accepted is printed as text that gives it again.
#include "schedule/schedule.h"

#include "base/error.h"
#include "fuzz.h"

namespace ricci {

void try_text(std::string_view text) {
  const Schedule schedule = parse_schedule(text);
  must_accept([&] {
    if (parse_schedule(to_string(schedule)) != schedule) fail("this changes when it is read:\n{}", to_string(schedule));
  });
}

}  // namespace ricci
