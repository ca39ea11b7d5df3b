// What most tests include. With RICCI_PRECOMPILE it is parsed once.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "precompiled.h"
