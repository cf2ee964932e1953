file(COPY "$ENV{STAND_IN_HEADERS}/${PORT}" DESTINATION "${CURRENT_PACKAGES_DIR}/include")
file(WRITE "${CURRENT_PACKAGES_DIR}/share/${PORT}/copyright" "See the headers.\n")
