#pragma once

#include "engine/io/hdf5_session.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

#include <algorithm>
#include <cstdint>
#include <limits>
#include <new>

namespace quantscope {

/// A file that HDF5 has opened through a virtual file driver of ours, whose bytes `Owner` has.
template <typename Owner>
struct Hdf5DriverFile : H5FD_t {
  Owner* owner;
  haddr_t end;  ///< Of the addresses that the library takes to be in use.

  static const Hdf5DriverFile& of(const H5FD_t* file) {
    return *static_cast<const Hdf5DriverFile*>(file);
  }

  /// All of a driver but its `get_eof`, `read` and `write`. Each driver has its own `number`.
  static H5FD_class_t describe(const char* name, [[maybe_unused]] int number) {
    H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
    driver.version = H5FD_CLASS_VERSION;
    driver.value = H5_VFD_RESERVED + number;  // The range for private drivers. No file records it.
#endif
    driver.name = name;
    driver.maxaddr = std::numeric_limits<std::int64_t>::max();
    driver.fc_degree = H5F_CLOSE_WEAK;
    driver.fapl_size = sizeof(Settings);
    driver.open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
      const auto* given = static_cast<const Settings*>(H5Pget_driver_info(access));
      return given == nullptr ? nullptr : new (std::nothrow) Hdf5DriverFile{{}, given->owner, 0};
    };
    driver.close = [](H5FD_t* file) -> herr_t {
      delete static_cast<Hdf5DriverFile*>(file);
      return 0;
    };
    driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return of(file).end; };
    driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t address) -> herr_t {
      static_cast<Hdf5DriverFile*>(file)->end = address;
      return 0;
    };
    const H5FD_mem_t freeLists[] = H5FD_FLMAP_DICHOTOMY;
    std::ranges::copy(freeLists, driver.fl_map);
    return driver;
  }

  /// Sends the files of this access list to `owner`. The driver is registered on the first call.
  static void route(const Hdf5Session& session, hid_t fileAccess, Owner& owner,
                    H5FD_class_t (*describeDriver)()) {
    static const H5FD_class_t description = describeDriver();
    static const hid_t driver = session.check(H5FDregister(&description));
    const Settings settings{&owner};
    session.check(H5Pset_driver(fileAccess, driver, &settings));
  }

 private:
  struct Settings {
    Owner* owner;
  };
};

}  // namespace quantscope
